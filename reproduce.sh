#!/usr/bin/env bash
# From the public data to every checkpoint and table: ./reproduce.sh DATA [smoke|cpu|gpu]
# Finished steps are skipped, and a killed one resumes.
set -euo pipefail
data=$(cd "${1:?Give the data folder; see docs/training.md.}" && pwd)
preset=${2:-cpu}
runs=runs/$preset
cd "$(dirname "$0")"
mkdir -p "$runs"

once() {  # NAME COMMAND...
  [[ -e $runs/$1.json ]] && return
  ${EMSTREMO:-python3 run.py} "${@:2}" --data "$data" --out "$runs/$1" >"$runs/$1.partial"
  mv "$runs/$1.partial" "$runs/$1.json"
}
train() { once "$1" train "${@:2}" --preset "$preset"; }
measure() {  # NAME CHECKPOINT OPTION...
  local few=()
  [[ $preset == smoke ]] && few=(--split valid --targets 8 --contexts 2 --exact)
  once "$1" evaluate --model "$runs/$2" "${@:3}" ${few[@]+"${few[@]}"}
}

# The large models always train beside the shipped small ones: to use these, copy them to checkpoints/ first.
if [[ $preset != smoke ]]; then
  for part in labeller ranker guard; do train $part $part; done
fi

if [[ $preset == gpu ]]; then
  train paper paper
else
  train paper-first-epoch paper
  train paper paper --start-from "$runs/paper-first-epoch" --epochs 0.65 --learning-rate 5e-4
fi
measure table-1 paper --split test --contexts 0
measure table-1-no-end-penalty paper --split test --contexts 0 --end-penalty 0
measure table-1-tuned paper --split test --contexts 0 --end-penalty 3 --min-tokens 10 --repetition-penalty 1.16
measure paper-steered paper --targets 0 --contexts 56 --forced 4

train small paper --epochs 0.25
measure small-table small --contexts 0
for part in emotion_to_response strategy_to_response strategy_to_emotion; do
  train without-$part paper --epochs 0.25 --without $part
  measure without-$part-table without-$part --contexts 0 --against "$runs/small-table"
done

train chat chat
measure chat-steered chat --targets 0 --contexts 112
measure chat-table chat --split test --contexts 0

train elicit elicit
measure elicit-aims elicit --contexts 100

small=(elicit --backbone HuggingFaceTB/SmolLM2-135M-Instruct --epochs 0.15)
train elicit-small "${small[@]}"
measure elicit-small-aims elicit-small --contexts 40
for part in pretraining other_emotions; do
  train without-$part "${small[@]}" --without $part
  measure without-$part-aims without-$part --contexts 40 --against "$runs/elicit-small-aims"
done
