"""The messages of a split that are scored, and what a model makes of each."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

from pydantic import BaseModel

from emstremo.chat.supporter import PREPARED_TOGETHER, Emstremo
from emstremo.conversation import Request, Text, Turn
from emstremo.corpus import Dialogue, Example, examples_of
from emstremo.labels import STRATEGIES
from emstremo.safety.guard import Verdict

Item = TypeVar("Item")


@dataclass(frozen=True)
class Target:
    dialogue: int
    example: Example
    in_table: bool  # on Table 1's joined cut

    def request(self, seed: int) -> Request:
        return Request(**dict(self.example.context), seed=seed)


class Written(BaseModel):
    """One line of replies.jsonl."""

    text: Text | None  # None for a target outside Table 1
    reference: str = ""
    dialogue: int = 0
    # The rest is known only for a model of ours.
    strategy: str | None = None
    strategy_policy: list[float] = []
    seeker_emotion: list[float] = []
    system_emotion: list[float] = []  # under the gold strategy
    surprises: list[float] = []  # of the reference's tokens, under the gold strategy


def drawn(items: Sequence[Item], count: int | None) -> list[Item]:
    """So many at random, or all in their order."""
    return list(items) if count is None else random.Random(0).sample(items, len(items))[:count]


def targets_of(dialogues: Sequence[Dialogue], follow_ons: bool = False) -> list[Target]:
    """`follow_ons` adds the supporter's messages that follow one of their own."""
    targets = []
    for number, dialogue in enumerate(dialogues):
        joined = {len(each.context.messages): each for each in examples_of(dialogue)}
        for each in examples_of(dialogue, joined=False):
            if (whole := joined.get(len(each.context.messages))) or follow_ons:
                targets.append(Target(number, whole or each, whole is not None))
    return targets


def write_targets(supporter: Emstremo[Turn], targets: Sequence[Target], done: int) -> Iterator[list[Written]]:
    """All but the first `done`, a batch at a time. A target's seed is its place."""
    remaining = islice(enumerate(targets), done, None)
    while batch := list(islice(remaining, PREPARED_TOGETHER)):
        replies, rereadings = [], []
        for seed, target in batch:  # both together, so that each context is read once
            request, example = target.request(seed), target.example
            replies.append(supporter.prepare(request, Verdict()))
            gold = request.model_copy(update={"strategy": example.strategy})
            rereadings.append(supporter.rereading(gold, example.reply))
        in_table = [at for at, (_, target) in enumerate(batch) if target.in_table]
        supporter.start([replies[at] for at in in_table] + [rereadings[at] for at in in_table])
        turns = [reply.whole() if at in in_table else reply.saying("") for at, reply in enumerate(replies)]
        yield [
            Written(
                text=turn.text if target.in_table else None,
                reference=target.example.reply,
                dialogue=target.dialogue,
                strategy=turn.strategy,
                strategy_policy=[turn.strategy_policy[name] for name in STRATEGIES],
                seeker_emotion=list(turn.seeker_emotion.values()),
                system_emotion=list(rereading.saying("").system_emotion.values()),
                surprises=rereading.result()[0] if target.in_table else [],
            )
            for (_, target), turn, rereading in zip(batch, turns, rereadings, strict=True)
        ]
