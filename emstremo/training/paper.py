"""Trains the paper's model on ESConv: all five losses at once, on Table 1's joined cut."""

import random
from collections.abc import Sequence
from math import ceil
from pathlib import Path

import torch
from torch import Tensor

from emstremo.corpus import Example, all_examples
from emstremo.division import read_esconv
from emstremo.storage import read_figures
from emstremo.training.evidence import save_evidence
from emstremo.training.loop import Curve, Job, fit, forget_run, length_batches
from emstremo.training.recipes import Recipe
from emstremo.training.trainee import Trainee

FULL_WINDOW_SHARE = 0.04  # of batches, when the rest have a short window
HEAD_RATE = 1e-2  # BART's states vary little: at the backbone's rate the heads learn only the priors
NODE_REFRESH_STEPS = 200  # the encoder that Eq 10 shares moves as it learns
REPLY_LENGTH_STEP = 40  # characters; replies this close in length are batched by their contexts' lengths

Batch = tuple[list[Example], int | None]  # with its window


def _epoch(trainee: Trainee, examples: Sequence[Example], recipe: Recipe, number: int) -> list[Batch]:
    chance, window = random.Random(number), recipe.short_window or recipe.config.context_tokens

    def lengths(example: Example) -> tuple[int, int]:
        prompt = trainee.reader.prompter.encoder_prompt(example.context, window)
        return len(example.reply) // REPLY_LENGTH_STEP, len(prompt)

    # Users often give no situation and no strategy labels.
    varied = [example.without(chance.random() < 0.3, chance.random() < 0.1) for example in examples]
    return [
        (batch, None if chance.random() < FULL_WINDOW_SHARE else recipe.short_window)
        for batch in length_batches(varied, lengths, recipe.batch_size, number)
    ]


def train_paper(recipe: Recipe, data: Path, out: Path, device: torch.device) -> None:
    train, valid = (read_esconv(data, split)[: recipe.dialogues] for split in ("train", "valid"))
    trainee = Trainee(recipe, train, device)
    examples, held_out = all_examples(train), all_examples(valid)
    held_out = random.Random(0).sample(held_out, min(len(held_out), recipe.selection_examples or len(held_out)))
    # A continued run goes on in the same endless order, to what is still unseen.
    config = trainee.network.config
    start, end = config.esconv_epochs, config.esconv_epochs + recipe.epochs
    epochs = [_epoch(trainee, examples, recipe, number) for number in range(int(start), ceil(end))]
    first, last = ((point - int(start)) * len(epochs[0]) for point in (start, end))
    batches = [batch for epoch in epochs for batch in epoch][int(first) : ceil(last)]
    trainee.precompute([example for batch, _ in batches for example in batch] + held_out)

    def loss(step: int) -> Tensor:
        if step % NODE_REFRESH_STEPS == 0:
            trainee.reader.encoded_nodes.clear()
        return trainee.losses(*batches[step]).total()

    def validate() -> float:
        trainee.reader.encoded_nodes.clear()
        return trainee.perplexity(
            length_batches(held_out, lambda each: len(each.context.messages), recipe.batch_size, 0)
        )

    earlier = read_figures(recipe.start_from).get("learning_curve", []) if recipe.start_from else []

    def keep_best(curve: Curve) -> None:
        points = [(round(start + done * recipe.epochs, 3), round(score, 3)) for done, score in curve]
        config.esconv_epochs, score = points[-1]
        trainee.save(out, {"selection_perplexity": score, "learning_curve": [*earlier, *points]})

    job = Job(
        trainee.network,
        range(len(batches)),
        loss,
        validate,
        recipe.learning_rate,
        recipe.rates() | {"emotion_head": HEAD_RATE, "strategy_head": HEAD_RATE},
        validations=max(1, round(len(batches) / recipe.validate_every)),
        warmup_steps=recipe.warmup_steps,
        keep_best=keep_best,
        settings=repr(recipe),
    )
    fit(job, out, device, more_to_save=True)
    save_evidence(out, train, True, trainee.reply_emotions)
    forget_run(out)
