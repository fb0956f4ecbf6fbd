"""What `emstremo train` and `emstremo evaluate` do, and the recipes of the shipped models."""

import json
import random
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from emstremo.chat.supporter import Emstremo
from emstremo.corpus import Example, all_examples, read_esconv
from emstremo.errors import EmstremoError
from emstremo.model.checkpoint import find_checkpoint
from emstremo.model.config import ModelConfig
from emstremo.storage import FIGURES, read_config, read_text
from emstremo.training.chat import train_chat
from emstremo.training.evaluate import head_figures, perplexity
from emstremo.training.guard import evaluate_guard, train_guard
from emstremo.training.labeller import train_labeller
from emstremo.training.paper import train_paper
from emstremo.training.ranker import train_ranker
from emstremo.training.replies import reply_figures, sample_replies, strategy_judge
from emstremo.training.trainee import Recipe
from emstremo.weights import Pretrained, pick_device

BART = Pretrained(name="facebook/bart-base", revision="aadd2ab0ae0c8268c7c9693540e9904811f36177")
SMOLLM = Pretrained(name="HuggingFaceTB/SmolLM2-360M-Instruct", revision="a10cc1512eabd3dde888204e902eca88bddb4951")
PERPLEXITY_CONTEXTS = 32
RECIPES = {
    "paper": Recipe(ModelConfig(backbone=BART), epochs=1, learning_rate=7e-4),
    "chat": Recipe(
        ModelConfig(backbone=SMOLLM, architecture="causal", lora_rank=16, context_tokens=2048),
        epochs=1,
        learning_rate=5e-4,
    ),
}


def recipe_for(
    part: str, backbone: str | None, all_weights: bool, ablations: Sequence[str], start_from: str | None, **options: Any
) -> Recipe | None:
    options = {name: value for name, value in options.items() if value is not None}
    shape: dict[str, Any] = {str(name): False for name in ablations}
    shape |= {"backbone": Pretrained(name=backbone)} if backbone else {}
    shape |= {"lora_rank": None} if all_weights else {}
    if part not in RECIPES:
        if options or shape or start_from:
            raise EmstremoError(f"The {part} has a fixed recipe: it takes only --data, --out and --device.")
        return None
    recipe, folder = RECIPES[part], find_checkpoint(start_from) if start_from else None
    config = read_config(folder, ModelConfig) if folder else recipe.config
    if config.architecture != recipe.config.architecture:
        raise EmstremoError(f"{start_from} is not a {part} model.")
    return replace(recipe, config=config.model_copy(update=shape), start_from=folder, **options)


def _inside(data: Path, name: str) -> Path:
    """`--data` may be a corpus's own folder, or the folder that holds them all."""
    return data / name if (data / name).is_dir() else data


def train(part: str, recipe: Recipe | None, data: Path, out: Path, device_name: str | None) -> Mapping[str, Any]:
    device = pick_device(device_name)
    if recipe:
        (train_chat if part == "chat" else train_paper)(recipe, _inside(data, "esconv"), out, device)
    elif part == "labeller":
        train_labeller(_inside(data, "goemotions"), out, device)
    elif part == "ranker":
        train_ranker(data, out, device)
    else:
        train_guard(_inside(data, "esconv"), out, device)
    return {"checkpoint": str(out), **json.loads(read_text(out / FIGURES))}


def evaluate(
    model: str | None,
    data: Path,
    split: str,
    targets: int | None,
    contexts: int,
    forced: int,
    replies: Path | None,
    device: str | None,
    exact: bool,
) -> Mapping[str, Any]:
    data = _inside(data, "esconv")
    if model == "guard":
        return evaluate_guard(data, split, pick_device(device))
    known, dialogues = read_esconv(data, "train"), read_esconv(data, split)
    supporter = Emstremo.load(model, device, exact=exact)
    figures: dict[str, Any] = {}
    # Each model's heads are scored on the cut that they learned.
    if scored := _drawn(all_examples(dialogues, joined=not supporter.reader.causal), targets):
        figures |= head_figures(supporter, known, scored)
    if sample := _drawn(all_examples(dialogues), contexts):
        if records := sample_replies(supporter, sample, forced):
            figures |= reply_figures(supporter, strategy_judge(known), records)
        if replies:
            replies.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
        figures["sample_perplexity"] = perplexity(supporter, sample[:PERPLEXITY_CONTEXTS])
    return {split: figures}


def _drawn(examples: list[Example], count: int | None) -> list[Example]:
    return random.Random(0).sample(examples, len(examples))[:count]
