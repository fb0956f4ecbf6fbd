"""What `emstremo evaluate` does."""

import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from math import exp
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np

from emstremo.chat.supporter import Emstremo
from emstremo.conversation import Turn
from emstremo.corpus import Dialogue, all_examples
from emstremo.division import read_esconv
from emstremo.errors import EmstremoError
from emstremo.evaluation import claims
from emstremo.evaluation.aims import aim_figures
from emstremo.evaluation.heads import emotion_baselines, head_measures, strategy_baselines
from emstremo.evaluation.intervals import with_intervals
from emstremo.evaluation.journal import journalled
from emstremo.evaluation.replies import Sampled, reply_figures, sample_replies
from emstremo.evaluation.table import REPLIES, read_replies, read_rival, table_row
from emstremo.evaluation.targets import Target, Written, drawn, targets_of, write_targets
from emstremo.figures.graph import Transitions
from emstremo.model.checkpoint import find_checkpoint, read_transitions
from emstremo.storage import CONFIG, FIGURES, WEIGHTS, as_json, write_files
from emstremo.training.guard import evaluate_guard
from emstremo.weights import pick_device

MEAN_EMOTION_REPLIES = 1000
PERPLEXITY_CONTEXTS = 32


@dataclass(frozen=True)
class Evaluation:
    data: Path
    model: str | None
    split: str
    out: Path | None
    targets: int | None
    contexts: int
    forced: int
    replies: Path | None
    score: Path | None
    against: Path | None
    decoding: Mapping[str, Any]  # departures from the paper's; None keeps its value
    device: str | None
    exact: bool


def list_targets(asked: Evaluation, path: Path) -> None:
    """As requests that `emstremo reply --raw` takes."""
    targets = drawn(targets_of(read_esconv(asked.data, asked.split)), asked.targets)
    lines = (target.request(seed).model_dump_json(exclude_none=True) + "\n" for seed, target in enumerate(targets))
    path.write_text("".join(lines), encoding="utf-8")


def evaluate(asked: Evaluation) -> Mapping[str, Any]:
    if asked.model == "guard":
        rates = evaluate_guard(asked.data, asked.split, pick_device(asked.device))
        if asked.out:
            write_files(asked.out, {FIGURES: as_json(rates)})
        return rates
    if asked.score and asked.model:
        raise EmstremoError("Give --model or --score, not both.")
    source = asked.score or find_checkpoint(asked.model)
    # Another run's replies are never replaced unless --out names their folder.
    mark = sha256(repr((source.resolve(), replace(asked, against=None, replies=None))).encode()).hexdigest()[:6]
    out = asked.out or Path("runs", "evaluations", f"{source.resolve().name}-{asked.split}-{mark}")
    if (out / CONFIG).exists() or (asked.against and asked.against.resolve() == out.resolve()):
        raise EmstremoError(f"{out} holds a checkpoint, or the replies to compare with: choose another --out.")
    print(f"Writing to {out}.", file=sys.stderr)
    dialogues = read_esconv(asked.data, asked.split)
    figures = _of_file(asked, source, dialogues, out) if asked.score else _of_model(asked, source, dialogues, out)
    write_files(out, {FIGURES: as_json({asked.split: figures})})
    return {asked.split: figures}


def _of_file(asked: Evaluation, path: Path, dialogues: Sequence[Dialogue], out: Path) -> dict[str, Any]:
    if path.resolve() == (out / REPLIES).resolve():
        raise EmstremoError(f"{path} would be overwritten: choose another --out.")
    targets = drawn(targets_of(dialogues), asked.targets)
    written, rival = read_replies(path, targets), read_rival(asked.against, targets)
    journalled(out / REPLIES, Written, len(written), written, lambda _: [written])
    return {"table_1": table_row(written, rival)}


def _of_model(asked: Evaluation, folder: Path, dialogues: Sequence[Dialogue], out: Path) -> dict[str, Any]:
    known, supporter = read_esconv(asked.data, "train"), Emstremo.load(folder, asked.device, exact=asked.exact)
    checkpoint = [sha256((folder / name).read_bytes()).hexdigest() for name in (CONFIG, WEIGHTS)]
    settings = checkpoint, asked.exact, dialogues
    if supporter.network.config.elicits:
        if asked.targets or asked.replies or any(each is not None for each in asked.decoding.values()):
            raise EmstremoError("The elicit model takes no --targets, --replies or decoding: see --contexts and --out.")
        return aim_figures(supporter, known, dialogues, asked.contexts, out, asked.against, settings)

    figures: dict[str, Any] = {}
    # Each model's heads are scored on the cut that they learned.
    follow_ons = supporter.reader.causal and asked.targets is None  # a sample is the same for every system
    if targets := drawn(targets_of(dialogues, follow_ons), asked.targets):
        rival = read_rival(asked.against, targets)
        raw = Emstremo[Turn](supporter.loaded, raw=True)
        raw.sampling = replace(raw.sampling, **{key: each for key, each in asked.decoding.items() if each is not None})
        written = journalled(
            out / REPLIES,
            Written,
            len(targets),
            (settings, asked.targets, raw.sampling),
            lambda done: write_targets(raw, targets, done),
        )
        figures |= {"decoding": vars(raw.sampling), "table_1": table_row(written, rival)}
        figures |= _aligner_figures(supporter, known, targets, written)
        figures["figure_3"] = claims.figure_3(Transitions(*read_transitions(folder)))
    if sample := drawn(targets_of(dialogues), asked.contexts):
        sampled = journalled(
            out / "steered.jsonl",
            Sampled,
            len(sample),
            (settings, asked.contexts, asked.forced),
            lambda done: sample_replies(supporter, sample, asked.forced, done),
        )
        if records := [record for each in sampled for record in each.replies]:
            steered = reply_figures(supporter, known, sampled)
            figures |= steered | {"intervals": figures.get("intervals", {}) | steered["intervals"]}
        if asked.replies:
            asked.replies.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
        figures["sample_perplexity"] = perplexity(supporter, sample[:PERPLEXITY_CONTEXTS])
    return figures


def _aligner_figures(
    supporter: Emstremo[Turn], train: Sequence[Dialogue], targets: Sequence[Target], written: Sequence[Written]
) -> dict[str, Any]:
    known, examples = all_examples(train, joined=not supporter.reader.causal), [each.example for each in targets]
    emotions, known_emotions = (
        supporter.labeller([each.reply for each in part]).cpu().double().numpy()
        for part in (examples, drawn(known, MEAN_EMOTION_REPLIES))
    )
    measures = head_measures(written, examples, emotions)
    measures |= emotion_baselines(known, examples, emotions, known_emotions.mean(0))
    dialogues, baselines = [each.dialogue for each in targets], strategy_baselines(known, examples)
    return {
        "targets": len(targets),
        **with_intervals(measures, dialogues),
        "beside": {name: with_intervals(baseline, dialogues) for name, baseline in baselines.items()},
        "figure_4": claims.figure_4(
            targets, model=np.array([each.system_emotion for each in written]), counts=emotions
        ),
    }


def perplexity(supporter: Emstremo[Turn], targets: Sequence[Target]) -> float:
    """Of the gold replies under their strategies, as the model is served."""
    rereadings = [
        supporter.rereading(each.request(0).model_copy(update={"strategy": each.example.strategy}), each.example.reply)
        for each in targets
    ]
    supporter.start(rereadings)
    return exp(mean(surprise for each in rereadings for surprise in each.result()[0]))
