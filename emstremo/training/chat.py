"""Trains the causal model: the aligner on all of ESConv's labels, then the backbone on our written replies."""

import random
from collections.abc import Mapping, Sequence
from itertools import groupby
from math import ceil
from pathlib import Path

import torch

from emstremo.corpus import Dialogue, Example, all_examples, examples_of
from emstremo.division import read_esconv
from emstremo.training.evidence import save_evidence
from emstremo.training.heads import train_heads
from emstremo.training.loop import Job, fit, forget_run
from emstremo.training.recipes import Recipe
from emstremo.training.trainee import Trainee
from emstremo.training.written import answered, read_answers, read_lessons, read_written

STATED_SITUATION_SHARE = 0.15
ALTERNATIVES_A_PASS = 3  # of a turn's seven: the time goes further on more dialogues

Pass = list[Example]  # replies that branch from one history


def _pass_over(dialogue: Dialogue, chance: random.Random) -> Pass:
    replies = list(examples_of(dialogue, joined=False))
    others = [each for each in examples_of(dialogue, joined=False, alternatives=True) if each not in replies]
    return replies + chance.sample(others, min(len(others), ALTERNATIVES_A_PASS))


def _fits(trainee: Trainee, examples: Pass) -> bool:
    """Replies can share a history only if none of it has been dropped."""
    limit, prompter = trainee.network.config.context_tokens, trainee.reader.prompter
    return all(len(prompter.causal_prompt(each.context, 100 * limit)) <= limit for each in examples)


def _passes_between(start: float, end: float, written: Sequence[Dialogue], borrowed: Sequence[Pass]) -> list[Pass]:
    """A stretch of one endless order, in epochs, so that a continued run goes on to what is still unseen."""
    passes = []
    for epoch in range(ceil(end)):
        chance = random.Random(epoch)
        whole = [*(_pass_over(dialogue, chance) for dialogue in written), *borrowed]
        passes += chance.sample(whole, len(whole))
    size = len(written) + len(borrowed)
    return passes[int(start * size) : ceil(end * size)]


def _ending_with(passes: list[Pass], lessons: list[Pass]) -> list[Pass]:
    """All the lessons, mixed with as many of the last passes."""
    cut = max(0, len(passes) - len(lessons))
    mixed = passes[cut:] + lessons
    return passes[:cut] + random.Random(0).sample(mixed, len(mixed))


def _answered(dialogues: Sequence[Dialogue], answers: Mapping[str, Mapping[str, str]]) -> list[Pass]:
    return [examples for dialogue in dialogues if (examples := answered(dialogue, answers))]


def train_chat(recipe: Recipe, data: Path, out: Path, device: torch.device) -> None:
    esconv, esconv_valid = (read_esconv(data, split)[: recipe.dialogues] for split in ("train", "valid"))
    written = read_written("train")[: recipe.dialogues]
    trainee, chance = Trainee(recipe, esconv, device), random.Random(0)
    config = trainee.network.config
    start, end = config.written_epochs, config.written_epochs + recipe.epochs
    borrowed, corrected = (_answered(esconv, read_answers(folder)) for folder in ("replies", "lessons/replies"))
    short = read_lessons()[: recipe.dialogues]
    lessons = [list(examples_of(each, joined=False, alternatives=True)) for each in short]
    toned = [examples for examples in lessons if examples[-1].tone]
    plain_replies = read_answers("lessons/plain")
    plain = _answered([*esconv, *written, *short], plain_replies) + toned
    held_out = _answered(read_written("valid"), plain_replies)[: recipe.dialogues]
    # The plain replies come last, so that theirs is the style that stays.
    passes = _ending_with(_passes_between(start, end, written, borrowed), lessons + corrected)
    passes += random.Random(0).sample(plain, len(plain))
    if not recipe.start_from:
        best = [next(replies) for each in borrowed for _, replies in groupby(each, lambda example: example.context)]
        train_heads(trainee, esconv, all_examples(written, joined=False) + best, esconv_valid, out / "heads")
    config.written_epochs = round(end, 3)

    def as_users_send(examples: Pass) -> Pass:
        no_situation = chance.random() >= STATED_SITUATION_SHARE
        return [example.without(no_situation, False) for example in examples]

    passes = [examples for examples in map(as_users_send, passes) if examples and _fits(trainee, examples)]
    held_out = [[example.without(True, False) for example in examples] for examples in held_out]
    trainee.precompute([example for examples in passes + held_out for example in examples])
    job = Job(
        trainee.network,
        passes,
        lambda examples: trainee.losses(examples).total(),
        lambda: trainee.perplexity(held_out),
        recipe.learning_rate,
        {"aligner": 0.0} | recipe.rates(),  # the heads keep what ESConv's human labels taught them
        validations=3,
        keep_best=lambda curve: trainee.save(out, {"selection_perplexity": round(curve[-1][1], 3)}),
        settings=repr(recipe),
    )
    fit(job, out, device, more_to_save=True)
    save_evidence(out, esconv, False, trainee.reply_emotions)
    forget_run(out)
