"""Trains the paper's model on ESConv: all five losses at once, on Table 1's joined cut."""

import random
from itertools import count
from math import ceil
from pathlib import Path

import torch
from torch import Tensor

from emstremo.corpus import Example, all_examples, read_esconv
from emstremo.training.loop import Job, fit, length_batches
from emstremo.training.trainee import Recipe, Trainee

SHORT_WINDOW = 96  # most batches see this many tokens, at about a quarter of the full window's cost
FULL_WINDOW_SHARE = 0.04
HEAD_RATE = 1e-2  # BART's states vary little: at the backbone's rate the heads learn only the priors
NODE_REFRESH_STEPS = 200  # the encoder that Eq 10 shares moves as it learns
SELECTION_EXAMPLES = 160


def train_paper(recipe: Recipe, data: Path, out: Path, device: torch.device) -> None:
    train, valid = (read_esconv(data, split)[: recipe.dialogues] for split in ("train", "valid"))
    trainee = Trainee(recipe, train, device)
    chance = random.Random(0)
    examples, held_out = all_examples(train), all_examples(valid)
    held_out = chance.sample(held_out, min(len(held_out), SELECTION_EXAMPLES))
    trainee.precompute(examples + held_out)

    def reply_length(example: Example) -> int:
        return len(example.reply)

    batches: list[tuple[list[Example], int | None]] = []
    for epoch in range(ceil(recipe.epochs)):
        # Users often give no situation and no strategy labels.
        varied = [example.without(chance.random() < 0.3, chance.random() < 0.1) for example in examples]
        full = [chance.random() < FULL_WINDOW_SHARE for _ in varied]
        drawn = [
            (batch, None if wide else SHORT_WINDOW)
            for batch, wide in zip(length_batches(varied, reply_length, recipe.batch_size, epoch), full, strict=False)
        ]
        batches += drawn[: ceil(len(drawn) * (recipe.epochs - epoch))]
    steps = count(1)

    def loss(batch: tuple[list[Example], int | None]) -> Tensor:
        if next(steps) % NODE_REFRESH_STEPS == 0:
            trainee.reader.encoded_nodes.clear()
        return trainee.losses(*batch).total()

    def validate() -> float:
        trainee.reader.encoded_nodes.clear()
        return trainee.perplexity(
            length_batches(held_out, lambda each: len(each.context.messages), recipe.batch_size, 0)
        )

    job = Job(
        trainee.network,
        batches,
        loss,
        validate,
        recipe.learning_rate,
        recipe.rates() | {"emotion_head": HEAD_RATE, "strategy_head": HEAD_RATE},
        validations=3,
        keep_best=lambda score: trainee.save(out, {"selection_perplexity": round(score, 3)}),
        settings=repr(recipe),
    )
    fit(job, out, device)
