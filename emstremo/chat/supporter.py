"""The Python interface: a request goes to the guard, then the aligner, then the writer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any, Self

import torch
from pydantic import ValidationError
from torch import Tensor
from torch.nn.functional import one_hot

from emstremo.chat import policy
from emstremo.chat.reader import Reader
from emstremo.chat.sampling import CHAT_SAMPLING, PAPER_SAMPLING
from emstremo.chat.writer import Writer
from emstremo.conversation import Message, Request, Turn
from emstremo.errors import EmstremoError, explain
from emstremo.labels import EMOTIONS, SAFETY, SEEKER_EMOTIONS, STRATEGIES
from emstremo.model.checkpoint import find_checkpoint, load_network
from emstremo.model.inputs import Contexts
from emstremo.model.network import Network, Reading
from emstremo.perception.labeller import Labeller
from emstremo.perception.ranker import Ranker
from emstremo.safety.detector import Detector
from emstremo.safety.filter import ReplyFilter
from emstremo.safety.guard import Guard, Verdict
from emstremo.safety.scripts import Scripts
from emstremo.storage import shipped
from emstremo.weights import pick_device


@cache
def _perception(device: torch.device) -> tuple[Labeller, Ranker, Detector]:
    """Loaded once, however many models are."""
    return Labeller(device), Ranker.load(shipped("checkpoints", "ranker"), device), Detector.load(device)


@dataclass
class _Plan:
    turn: Turn  # all but its text
    contexts: Contexts
    reading: Reading
    prefix: Tensor


class Emstremo:
    """A loaded model. It keeps no conversation, so any number of chats and threads can share it."""

    def __init__(self, network: Network, region: str | None = None, raw: bool = False) -> None:
        self.network, self.raw = network, raw
        self.labeller, ranker, detector = _perception(network.device)
        self.reader = Reader(network, ranker)
        self.guard = Guard(detector, Scripts.load(region))

    @classmethod
    def load(
        cls, model: str | Path | None = None, device: str | None = None, region: str | None = None, raw: bool = False
    ) -> Self:
        """`model` is a shipped name or a checkpoint folder; `region` picks the crisis lines.

        `raw` is for research: the paper's decoding, with no guard and no reply filter.
        """
        return cls(load_network(find_checkpoint(model), pick_device(device)), region, raw)

    def chat(self, situation: str | None = None) -> "Chat":
        return Chat(self, situation)

    def answer(self, request: Request) -> Turn:
        *_, turn = self.stream(request)
        return turn

    def stream(self, request: Request) -> Iterator[Turn]:
        """The turn after each checked sentence."""
        verdict = self.screen(request)
        if verdict.reply:
            yield self.scripted_turn(request, verdict)
        else:
            yield from self.write(request, verdict)

    def screen(self, request: Request) -> Verdict:
        """The guard's verdict. It comes first: danger is answered even in a request that would be refused."""
        verdict = Verdict() if self.raw else self.guard.judge(request)
        if verdict.reply and verdict.risk:
            return verdict
        if cause := request.past_limits():
            raise EmstremoError(cause)
        if request.elicit is not None:
            raise EmstremoError("This model takes no 'elicit' aim; steer it with 'strategy'.")
        if not self.raw and request.messages[-1].role != "user":
            raise EmstremoError("The last message must be the user's.")
        return verdict

    def scripted_turn(self, request: Request, verdict: Verdict) -> Turn:
        return self._plan(request, verdict).turn.model_copy(update={"text": verdict.reply})

    def write(
        self, request: Request, verdict: Verdict, reply_filter: ReplyFilter | None = None, tone: str | None = None
    ) -> Iterator[Turn]:
        """`tone` is a system emotion that takes the place of Eq 4's."""
        plan = self._plan(request, verdict, tone)
        with torch.inference_mode():
            decoder = self.network.decoder(plan.contexts, plan.reading, plan.prefix)
        chance = torch.Generator()
        chance.manual_seed(chance.seed() if request.seed is None else request.seed)
        writer = Writer(decoder, self.reader.prompter.tokenizer, PAPER_SAMPLING, chance, request.max_tokens)
        if not self.raw:
            reply_filter = reply_filter or ReplyFilter()
            may_ask = plan.turn.strategy == "Question" or not policy.asked_twice(request.replies())
            check = reply_filter.check_for(request, plan.turn.strategy, verdict, may_ask, plan.turn.message_emotion)
            writer = replace(writer, sampling=CHAT_SAMPLING, check=check)
        text = None
        for text in writer:
            yield plan.turn.model_copy(update={"text": text})
        if text is None:
            yield self.scripted_turn(request, replace(verdict, reply=self.guard.scripts.pick("no_words", request)))

    @torch.inference_mode()
    def _plan(self, request: Request, verdict: Verdict, tone: str | None = None) -> _Plan:
        request = request.within_limits()
        contexts = self.reader.contexts([request], written_style=not self.raw)
        reading = self.network.read(contexts)
        log_p_e, log_p_g = self.network.aligner(reading.h, contexts.cues)
        strategy_policy = _labelled(STRATEGIES, log_p_g.exp())
        forced = request.strategy is not None and not verdict.reply
        if verdict.reply:
            strategy = SAFETY
        elif request.strategy:
            strategy = request.strategy
        elif self.raw:
            strategy = STRATEGIES[int((log_p_g + log_p_g.new_tensor(self.network.config.prior_correction)).argmax())]
        else:
            strategy = policy.choose(strategy_policy, request.replies(), verdict.recent_danger)

        if strategy == SAFETY or (self.raw and not forced and not self.reader.causal):
            p_g = log_p_g.exp()
        else:  # the label beside a reply is the one that produced it
            p_g = _certain(STRATEGIES, strategy).to(log_p_g)
        p_v = _certain(EMOTIONS, tone).to(p_g) if tone else self.network.aligner.system_emotion(log_p_e.exp(), p_g)
        turn = Turn(
            text="",
            strategy=strategy,
            forced=forced,
            strategy_policy=strategy_policy,
            seeker_emotion=_labelled(SEEKER_EMOTIONS, log_p_e.exp()),
            message_emotion=_labelled(EMOTIONS, self.labeller([request.last_post()])),
            system_emotion=_labelled(EMOTIONS, p_v),
            risk=verdict.risk,
        )
        return _Plan(turn, contexts, reading, self.network.prefixes(p_v, p_g))


def _certain(labels: Sequence[str], label: str) -> Tensor:
    return one_hot(torch.tensor([labels.index(label)]), len(labels))


def _labelled(labels: Sequence[str], probabilities: Tensor) -> dict[str, float]:
    row = probabilities[0].cpu().double()
    return dict(zip(labels, (row / row.sum()).tolist(), strict=True))


@dataclass
class Chat:
    """One conversation. `messages` is plain data, and grows only when a reply succeeds."""

    supporter: Emstremo
    situation: str | None = None
    messages: list[Message] = field(default_factory=list)
    _lock: Any = field(default_factory=Lock, repr=False, compare=False)

    def reply(
        self, text: str, strategy: str | None = None, seed: int | None = None, max_tokens: int | None = None
    ) -> Turn:
        with self._lock:
            try:
                messages = [*self.messages, Message(role="user", content=text)]
                request = Request(
                    messages=messages, situation=self.situation, strategy=strategy, seed=seed, max_tokens=max_tokens
                )
            except ValidationError as error:
                raise EmstremoError(explain(error)) from None
            turn = self.supporter.answer(request)
            self.messages = [*messages, turn.as_message()]
            return turn
