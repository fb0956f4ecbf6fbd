"""The settings of a training run, and the presets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from emstremo.errors import EmstremoError
from emstremo.model.checkpoint import find_checkpoint
from emstremo.model.config import ModelConfig
from emstremo.storage import read_config
from emstremo.weights import Pretrained

BART = Pretrained(name="facebook/bart-base", revision="aadd2ab0ae0c8268c7c9693540e9904811f36177")
BLENDERBOT = Pretrained(name="facebook/blenderbot_small-90M")
SMOLLM = Pretrained(name="HuggingFaceTB/SmolLM2-360M-Instruct", revision="a10cc1512eabd3dde888204e902eca88bddb4951")


@dataclass(frozen=True)
class Recipe:
    config: ModelConfig
    epochs: float = 1
    learning_rate: float = 5e-4
    batch_size: int = 16
    warmup_steps: int = 30
    dialogues: int | None = None  # use only the first few, to prove a run
    start_from: Path | None = None
    labeller: str | None = None
    comet: Path | None = None

    # For `paper`.
    short_window: int | None = None  # the tokens of context that most batches see, to save time
    selection_examples: int | None = None  # how many validation targets choose the weights; by default all
    validate_every: int = 300  # steps

    # For `elicit`.
    attributes_every: int = 1  # steps
    pretraining: bool = True
    other_emotions: bool = True  # than the three aims

    def rates(self) -> dict[str, float]:
        # At the backbone's rate the matrices would stay uniform; a full-width fusion would wreck the input.
        return {"transition_logits": 5e-2, "cue_head": 3e-3, "prefixes": 2e-3, "fusion": self.learning_rate / 10}


_PAPER = Recipe(
    ModelConfig(backbone=BART, end_penalty=2.5), learning_rate=7e-4, short_window=96, selection_examples=160
)
_CHAT = Recipe(ModelConfig(backbone=SMOLLM, architecture="causal", lora_rank=16, context_tokens=2048))
_ELICIT = Recipe(
    ModelConfig(
        backbone=SMOLLM, architecture="elicit", lora_rank=8, context_tokens=2048, situation_nodes=1, post_nodes=1
    ),
    learning_rate=4e-4,
    batch_size=3,
    attributes_every=24,
)
_AUTHORS = Recipe(ModelConfig(backbone=BART, lora_rank=None), 10, 2e-5, batch_size=20, warmup_steps=120)
_CPU = {"paper": _PAPER, "chat": _CHAT, "elicit": _ELICIT}
PRESETS = {
    "smoke": {part: replace(recipe, dialogues=6) for part, recipe in _CPU.items()},
    "cpu": _CPU,
    "gpu": {"paper": _AUTHORS, "chat": _CHAT, "elicit": replace(_ELICIT, attributes_every=1)},
    "gpu-blenderbot": {"paper": replace(_AUTHORS, config=ModelConfig(backbone=BLENDERBOT, lora_rank=None), epochs=8)},
}
_ELICIT_ABLATIONS = {"pretraining", "other_emotions"}


def recipe_for(
    part: str,
    preset: str,
    backbone: str | None,
    all_weights: bool,
    ablations: Sequence[str],
    start_from: str | None,
    **options: Any,
) -> Recipe | None:
    """None for the small models, whose recipes are fixed."""
    options = {name: value for name, value in options.items() if value is not None}
    shape: dict[str, Any] = {"backbone": Pretrained(name=backbone)} if backbone else {}
    shape |= {"lora_rank": None} if all_weights else {}
    if part not in _CPU:
        if options or shape or ablations or start_from:
            raise EmstremoError(f"The {part} has a fixed recipe: it takes only --data, --out and --device.")
        return None
    if part not in PRESETS[preset]:
        raise EmstremoError(f"The preset {preset} is for {' and '.join(PRESETS[preset])} only.")
    for name in map(str, ablations):
        if (name in _ELICIT_ABLATIONS) != (part == "elicit"):
            raise EmstremoError(f"--without {name} is not an ablation of {part}.")
        (options if part == "elicit" else shape)[name] = False
    recipe, folder = PRESETS[preset][part], find_checkpoint(start_from) if start_from else None
    config = read_config(folder, ModelConfig) if folder else recipe.config
    if config.architecture != recipe.config.architecture:
        raise EmstremoError(f"{start_from} is not a {part} model.")
    return replace(recipe, config=config.model_copy(update=shape), start_from=folder, **options)
