"""Decides all of a turn but its words: the seeker's emotion, the strategy, and the tone."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import Generic

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from emstremo.chat import policy
from emstremo.chat.reader import Reader
from emstremo.chat.rows import Content
from emstremo.chat.scheduler import Draft, Job
from emstremo.chat.writer import Steps
from emstremo.conversation import Answer, Request, Turn
from emstremo.labels import EMOTIONS, SAFETY, SEEKER_EMOTIONS, STRATEGIES
from emstremo.model.inputs import Contexts, Nodes
from emstremo.model.network import Reading
from emstremo.perception.cache import VectorCache
from emstremo.perception.labeller import Labeller
from emstremo.runtime.base import Runtime
from emstremo.safety.guard import Verdict
from emstremo.weights import one_at_a_time


@dataclass
class Plan(Generic[Answer]):
    saying: Callable[[str], Answer]  # the answer, given its text
    strategy: str | None
    history: Content
    nodes: Nodes
    opening: Tensor
    memory: Tensor | None
    leaning: Tensor | None = None  # added to the logits of every token

    def job(self, steps: Steps, most_tokens: int, draft: Draft) -> Job:
        return Job(self.history, self.nodes, self.opening, self.memory, steps, most_tokens, draft)


class Planning(ABC, Generic[Answer]):
    """What the planners of both methods share."""

    def __init__(self, runtime: Runtime, reader: Reader, labeller: Labeller, raw: bool) -> None:
        self._runtime, self._reader, self._raw = runtime, reader, raw
        self._message_emotions = VectorCache(labeller, 256)
        self._last: tuple[bytes, Contexts, Reading] | None = None

    def plan(self, request: Request, verdict: Verdict) -> Plan[Answer]:
        with torch.inference_mode(), one_at_a_time(self._runtime.network.device):
            return self._plan(request.within_limits(), verdict)

    def message_emotion(self, request: Request) -> dict[str, float]:
        with one_at_a_time(self._runtime.network.device):
            return labelled(EMOTIONS, self._message_emotions([request.within_limits().last_post()]))

    @abstractmethod
    def _plan(self, request: Request, verdict: Verdict) -> Plan[Answer]: ...

    def _read(self, request: Request) -> tuple[Contexts, Reading]:
        """The last reading is kept: a retry, or another strategy, needs the same one."""
        key = blake2b(request.model_dump_json(include={"messages", "situation"}).encode()).digest()
        last = self._last
        if not last or last[0] != key:
            contexts = self._reader.contexts([request], written_style=not self._raw)
            last = self._last = key, contexts, self._runtime.read(contexts)
        return last[1:]

    def _planned(
        self,
        contexts: Contexts,
        reading: Reading,
        prefix: Tensor,
        saying: Callable[[str], Answer],
        strategy: str | None,
    ) -> Plan[Answer]:
        history = list(zip(contexts.tokens[0].tolist(), contexts.roles[0].tolist(), strict=True))
        opening = self._runtime.network.opening(prefix)[0]
        return Plan(saying, strategy, history if self._reader.causal else [], contexts.nodes, opening, reading.memory)


class Planner(Planning[Turn]):
    def _plan(self, request: Request, verdict: Verdict) -> Plan[Turn]:
        network = self._runtime.network
        contexts, reading = self._read(request)
        log_p_e, log_p_g = network.aligner(reading.h, contexts.cues)
        strategy_policy = labelled(STRATEGIES, log_p_g.exp())
        forced = request.strategy is not None and not verdict.reply
        if verdict.reply:
            strategy = SAFETY
        elif request.strategy:
            strategy = request.strategy
        elif self._raw:
            strategy = STRATEGIES[int((log_p_g + log_p_g.new_tensor(network.config.prior_correction)).argmax())]
        else:
            strategy = policy.choose(strategy_policy, request, verdict.recent_danger)

        # Otherwise one-hot: the label beside a reply is the one that produced it.
        mixed = strategy == SAFETY or (self._raw and not forced and not self._reader.causal)
        p_g = _set_to(None if mixed else strategy, STRATEGIES, log_p_g.exp())
        p_e = _set_to(None if verdict.reply else request.seeker_emotion, SEEKER_EMOTIONS, log_p_e.exp())
        p_v = _set_to(
            None if verdict.reply else request.system_emotion, EMOTIONS, network.aligner.system_emotion(p_e, p_g)
        )
        turn = Turn(
            text="",
            strategy=strategy,
            forced=forced,
            strategy_policy=strategy_policy,
            seeker_emotion=labelled(SEEKER_EMOTIONS, p_e),
            message_emotion=self.message_emotion(request),
            system_emotion=labelled(EMOTIONS, p_v),
            risk=verdict.risk,
        )
        prefix = network.prefixes(p_v, p_g)
        return self._planned(contexts, reading, prefix, lambda text: turn.model_copy(update={"text": text}), strategy)


def _set_to(label: str | None, labels: Sequence[str], otherwise: Tensor) -> Tensor:
    return one_hot(torch.tensor([labels.index(label)]), len(labels)).to(otherwise) if label else otherwise


def labelled(labels: Sequence[str], probabilities: Tensor) -> dict[str, float]:
    row = probabilities[0].cpu().double()
    return dict(zip(labels, (row / row.sum()).tolist(), strict=True))
