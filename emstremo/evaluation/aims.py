"""Measures the `elicit` model: whether its aims can be told apart, its variety, and the slides' figures."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel
from torch.distributions import kl_divergence

from emstremo.chat.aiming import AimPlanner
from emstremo.chat.rereading import Rereading
from emstremo.chat.supporter import Emstremo
from emstremo.conversation import Elicited, Request
from emstremo.corpus import Dialogue
from emstremo.errors import EmstremoError
from emstremo.evaluation.intervals import Measure, differences, mean_of, perplexity_of, with_intervals
from emstremo.evaluation.journal import journalled
from emstremo.evaluation.overlap import words_of
from emstremo.evaluation.replies import fitted_judge, specificity
from emstremo.evaluation.targets import drawn
from emstremo.labels import AIMS
from emstremo.safety.guard import Verdict
from emstremo.storage import read_records
from emstremo.training.elicit_data import Aimed, answered_in, labelled, read_aimed

AIMED = "aimed.jsonl"
JUDGE_REPLIES = 4000  # of ESConv's; labelling them takes the time


class Answers(BaseModel):
    """One line of aimed.jsonl: all that is measured on one context."""

    dialogue: int
    context: list[str]
    human_reply: str
    replies: dict[str, str]  # by aim
    likeliest: list[str]  # for one aim and two draws of z, without sampling
    kl: float
    surprises: dict[str, list[float]]  # of the human reply's tokens, by where z comes from


def _answers(supporter: Emstremo[Elicited], number: int, dialogue: int, example: Aimed) -> Answers:
    planner, reader = supporter.planner, supporter.reader
    assert isinstance(planner, AimPlanner)
    request, network = Request(**dict(example.context), seed=number), planner.network
    with torch.inference_mode():
        c, reply = reader.summaries([request]), reader.replies([example.reply])
        sources = {
            "recognition": network.recognition(c, network.embed(reply.tokens), reply.lengths),
            "prior": network.prior(c),
        }
        plans = [planner.plan_with(request, Verdict(), source.mean, example.emotion) for source in sources.values()]
    rereadings = [Rereading(plan, reader.prompter.reply(example.reply)) for plan in plans]
    replies = [supporter.prepare(request.model_copy(update={"elicit": aim}), Verdict()) for aim in AIMS]
    for seed in (number, -1 - number):
        again = request.model_copy(update={"elicit": AIMS[number % len(AIMS)], "seed": seed})
        replies.append(supporter.prepare(again, Verdict()))
        if writer := replies[-1].writer:
            writer.sampling = replace(writer.sampling, top_k=1)
    supporter.start([*replies, *rereadings])
    texts = [each.whole().text for each in replies]
    return Answers(
        dialogue=dialogue,
        context=[message.content for message in request.messages],
        human_reply=example.reply,
        replies=dict(zip(AIMS, texts, strict=False)),
        likeliest=texts[len(AIMS) :],
        kl=kl_divergence(*sources.values()).sum().item(),
        surprises={name: each.result()[0] for name, each in zip(sources, rereadings, strict=True)},
    )


def _judges(supporter: Emstremo[Elicited], train: Sequence[Dialogue]) -> dict[str, Any]:
    """Neither takes part in training. One knows only people's replies; the other also knows ours."""
    answered = drawn([each for dialogue in train for each in answered_in(dialogue)], JUDGE_REPLIES)
    people = [each for each in labelled(answered, supporter.labeller) if each.emotion in AIMS]
    ours = [each for replies in read_aimed("train") for each in replies]
    sets = {"aim_accuracy": people + ours, "aim_accuracy_by_esconv_alone": people}
    return {
        name: fitted_judge([each.reply for each in known], [each.emotion for each in known])
        for name, known in sets.items()
        if len({each.emotion for each in known}) == len(AIMS)
    }


def _measures(answers: Sequence[Answers], judges: dict[str, Any]) -> dict[str, Measure]:
    texts = [each.replies[aim] for each, aim in product(answers, AIMS)]

    def by_context(values: Any) -> Measure:
        return mean_of(np.reshape(values, (len(answers), -1)).mean(1))

    return {
        **{name: by_context(judge.predict(texts) == AIMS * len(answers)) for name, judge in judges.items()},
        "distinct_replies": by_context([text not in texts[:at] for at, text in enumerate(texts)]),
        "another_z_gives_another_reply": mean_of([len(set(each.likeliest)) > 1 for each in answers]),
        "kl": mean_of([each.kl for each in answers]),
        "perplexity": perplexity_of([each.surprises["recognition"] for each in answers]),
        "perplexity_from_prior": perplexity_of([each.surprises["prior"] for each in answers]),
        "length": by_context([len(words_of(text)) for text in texts]),
    }


def aim_figures(
    supporter: Emstremo[Elicited],
    train: Sequence[Dialogue],
    dialogues: Sequence[Dialogue],
    count: int,
    out: Path,
    against: Path | None,
    settings: object,
) -> dict[str, Any]:
    """On `count` contexts that the guard leaves to the model."""
    pairs = [(number, each) for number, dialogue in enumerate(dialogues) for each in answered_in(dialogue)]
    allowed = (pair for pair in drawn(pairs, len(pairs)) if not supporter.guard.judge(pair[1].context).reply)
    if not (pairs := list(islice(allowed, count))):
        raise EmstremoError("There are no contexts to answer: the elicit model is measured on --contexts.")
    examples = labelled([each for _, each in pairs], supporter.labeller)
    rival = read_records(against / AIMED, Answers) if against else None
    if rival and [each.human_reply for each in rival] != [each.reply for each in examples]:
        raise EmstremoError(f"{against} holds replies to other contexts: use the same --data, --split and --contexts.")

    def batches(done: int) -> Iterator[list[Answers]]:
        return ([_answers(supporter, at, pairs[at][0], examples[at])] for at in range(done, len(pairs)))

    answers = journalled(out / AIMED, Answers, len(pairs), (settings, count), batches)
    judges, owners = _judges(supporter, train), [each.dialogue for each in answers]
    ours = _measures(answers, judges)
    replies = [{"post": each.context[-1], "text": text} for each in answers for text in each.replies.values()]
    figures = {"contexts": len(answers), **with_intervals(ours, owners), "specificity": specificity(supporter, replies)}
    return figures | (
        {"difference": with_intervals(differences(ours, _measures(rival, judges)), owners)} if rival else {}
    )
