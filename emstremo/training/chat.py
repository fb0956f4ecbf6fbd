"""Trains the causal model: the aligner on all of ESConv's labels, then the backbone on the written corpus."""

import random
from collections.abc import Sequence
from math import ceil
from pathlib import Path

import torch

from emstremo.training.corpus import Dialogue, Example, examples_of, read_esconv, read_written
from emstremo.training.heads import train_heads
from emstremo.training.loop import Job, fit
from emstremo.training.trainee import Recipe, Trainee

STATED_SITUATION_SHARE = 0.15
SELECTION_DIALOGUES = 24


def _pass_over(dialogue: Dialogue, situation: bool) -> list[Example]:
    """One training pass: all of a dialogue's replies and alternatives, branching from one history."""
    return [example.without(not situation, False) for example in examples_of(dialogue, joined=False, alternatives=True)]


def _fits(trainee: Trainee, examples: Sequence[Example]) -> bool:
    """Replies can share a history only if none of it has been dropped."""
    limit = trainee.network.config.context_tokens
    return bool(examples) and len(trainee.reader.prompter.causal_prompt(examples[-1].context, 100 * limit)) <= limit


def train_chat(recipe: Recipe, data: Path, out: Path, device: torch.device) -> None:
    esconv, esconv_valid = (read_esconv(data, split)[: recipe.dialogues] for split in ("train", "valid"))
    written, written_valid = read_written("train")[: recipe.dialogues], read_written("valid")[: recipe.dialogues]
    trainee = Trainee(recipe, esconv, device)
    if not recipe.start_from:
        train_heads(trainee, esconv, written, esconv_valid, out / "heads")

    chance = random.Random(0)
    passes = [
        _pass_over(dialogue, chance.random() < STATED_SITUATION_SHARE)
        for _ in range(ceil(recipe.epochs))
        for dialogue in chance.sample(written, len(written))
    ][: ceil(recipe.epochs * len(written))]
    passes = [examples for examples in passes if _fits(trainee, examples)]
    held_out = [
        _pass_over(each, False) for each in chance.sample(written_valid, min(len(written_valid), SELECTION_DIALOGUES))
    ]
    trainee.precompute([example for examples in passes + held_out for example in examples])
    job = Job(
        trainee.network,
        passes,
        lambda examples: trainee.losses(examples).total(),
        lambda: trainee.perplexity(held_out),
        recipe.learning_rate,
        {"aligner": 0.0} | recipe.rates(),  # the heads keep what ESConv's human labels taught them
        keep_best=lambda score: trainee.save(out, {"selection_perplexity": round(score, 3)}),
        settings=repr(recipe),
    )
    fit(job, out, device)
