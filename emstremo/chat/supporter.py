"""The Python interface: a request goes to the guard, then the aligner, then the writer."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import islice
from pathlib import Path
from threading import Lock
from typing import Any, Generic

import torch
from pydantic import ValidationError

from emstremo.chat import policy
from emstremo.chat.aiming import AimPlanner
from emstremo.chat.drafts import Drafter
from emstremo.chat.loading import Loaded, load
from emstremo.chat.planner import Planner, Planning
from emstremo.chat.reader import Reader
from emstremo.chat.reply import Reply
from emstremo.chat.rereading import Rereading
from emstremo.chat.sampling import AIMED_SAMPLING, CHAT_SAMPLING, PAPER_SAMPLING, seeded
from emstremo.chat.scheduler import Job, Scheduler
from emstremo.chat.writer import Writer
from emstremo.conversation import Answer, Message, Request
from emstremo.errors import EmstremoError, explain
from emstremo.labels import AIMS, STRATEGIES
from emstremo.model.checkpoint import find_checkpoint
from emstremo.perception.labeller import Labeller
from emstremo.perception.ranker import Ranker
from emstremo.safety.detector import Detector
from emstremo.safety.filter import ReplyFilter
from emstremo.safety.guard import Guard, Verdict
from emstremo.safety.scripts import Scripts
from emstremo.storage import shipped
from emstremo.weights import one_at_a_time, pick_device

PREPARED_TOGETHER = 24  # an encoder's memory takes up to 19 MB for each


@cache
def _perception(device: torch.device) -> tuple[Labeller, Ranker, Detector]:
    """Loaded once, however many models are."""
    return Labeller(device), Ranker.load(shipped("checkpoints", "ranker"), device), Detector.load(device)


class Emstremo(Generic[Answer]):
    """A loaded model. It keeps no conversation, so any number of chats and threads can share it.

    Its answers are each a `Turn`, or for `elicit` an `Elicited`.
    """

    def __init__(self, loaded: Loaded, region: str | None = None, raw: bool = False) -> None:
        self.loaded, self.network, self.raw = loaded, loaded.runtime.network, raw
        self.labeller, ranker, detector = _perception(self.network.device)
        self.reader = Reader(self.network, ranker, node_vectors=loaded.node_vectors)
        self.guard = Guard(detector, Scripts.load(region))
        planner: type[Planning[Any]] = AimPlanner if self.network.config.elicits else Planner
        self.planner: Planning[Answer] = planner(loaded.runtime, self.reader, self.labeller, raw)
        self.sampling = AIMED_SAMPLING if self.network.config.elicits else CHAT_SAMPLING
        if raw:
            self.sampling = replace(PAPER_SAMPLING, end_penalty=self.network.config.end_penalty)
        self.scheduler = Scheduler(loaded.runtime)

    @classmethod
    def load(
        cls,
        model: str | Path | None = None,
        device: str | None = None,
        region: str | None = None,
        raw: bool = False,
        exact: bool = False,
    ) -> "Emstremo[Any]":
        """`model` is a shipped name or a checkpoint folder; `region` picks the crisis lines.

        For research: `raw` is the paper's decoding, with no guard and no reply filter, and `exact` is fp32.
        """
        folder, place = find_checkpoint(model), pick_device(device)
        with one_at_a_time(place):
            return cls(load(folder, place, exact), region, raw)

    def chat(self, situation: str | None = None) -> "Chat[Answer]":
        return Chat(self, situation)

    def answer(self, request: Request) -> Answer:
        return self.answer_all([request])[0]

    def answer_all(self, requests: Sequence[Request]) -> list[Answer]:
        """Written together, which is quicker than one by one."""
        verdicts = [self.screen(request) for request in requests]
        return list(self.write_all(zip(requests, verdicts, strict=True)))

    def stream(self, request: Request) -> Iterator[Answer]:
        """The turn after each checked sentence."""
        reply = self.prepare(request, self.screen(request))
        self.start([reply])
        yield from reply

    def screen(self, request: Request, elicits: bool | None = None) -> Verdict:
        """The guard's verdict. It comes first: danger is answered even in a request that would be refused.

        `elicits` says which kind of model will answer, if not this one.
        """
        verdict = Verdict() if self.raw else self.guard.judge(request)
        if verdict.reply and verdict.risk:
            return verdict
        if cause := request.past_limits():
            raise EmstremoError(cause)
        request.check_controls(self.network.config.elicits if elicits is None else elicits)
        if not self.raw and request.messages[-1].role != "user":
            raise EmstremoError("The last message must be the user's.")
        return verdict

    def prepare(self, request: Request, verdict: Verdict, reply_filter: ReplyFilter | None = None) -> Reply[Answer]:
        """All but the writing, which `start` begins."""
        plan, prompter = self.planner.plan(request, verdict), self.reader.prompter
        if verdict.reply:
            return Reply(plan.saying, verdict.reply)
        writer = Writer(
            prompter.tokenizer, self.sampling, seeded(request.seed), request.max_tokens, leaning=plan.leaning
        )
        if not self.raw:
            may_ask = plan.strategy == "Question" or not policy.asked_twice(request.replies())
            feeling = self.planner.message_emotion(request)
            writer.check = (reply_filter or ReplyFilter()).check_for(request, plan.strategy, verdict, may_ask, feeling)
        draft = Drafter(self.loaded.followers, map(prompter.tokens, request.posts()[-2:]))
        job = plan.job(writer.steps(), writer.limit(), draft)

        def finish(turn: Answer | None) -> Answer | None:
            if turn is None:
                no_words = self.guard.scripts.pick("no_words", request)
                return self.planner.plan(request, replace(verdict, reply=no_words)).saying(no_words)
            if self.reader.causal:  # the next turn's history is read while the person reads
                after = request.model_copy(update={"messages": [*request.messages, turn.as_message()]}).within_limits()
                self.scheduler.submit(
                    [Job(prompter.causal_prompt(after, self.network.config.context_tokens), plan.nodes)]
                )
            return None

        return Reply(plan.saying, "", job, writer, finish)

    def start(self, replies: Sequence[Reply[Answer] | Rereading[Answer]]) -> None:
        self.scheduler.submit([reply.job for reply in replies if reply.job])

    def write_all(self, screened: Iterable[tuple[Request, Verdict]]) -> Iterator[Answer]:
        screened = iter(screened)
        while replies := [self.prepare(*each) for each in islice(screened, PREPARED_TOGETHER)]:
            self.start(replies)
            try:
                yield from map(Reply.whole, replies)
            finally:
                for reply in replies:
                    reply.close()

    def rereading(self, request: Request, text: str) -> Rereading[Answer]:
        return Rereading(self.planner.plan(request, Verdict()), self.reader.prompter.reply(text))

    def attention_on_nodes(self, request: Request, text: str) -> dict[str, float]:
        """The share of a reply's attention that each commonsense node gets, over its tokens and both attentions."""
        self.start([rereading := self.rereading(request, text)])
        shares = torch.stack(rereading.result()[1]).float().mean(0) / 2
        with one_at_a_time(self.network.device):
            situation, post = self.reader.node_names(request.within_limits())
        totals: dict[str, float] = {}
        for name, share in zip(situation + post, shares.tolist(), strict=True):
            totals[name] = totals.get(name, 0) + share
        return totals


@dataclass
class Chat(Generic[Answer]):
    """One conversation. `messages` is plain data, and grows only when a reply succeeds."""

    supporter: Emstremo[Answer]
    situation: str | None = None
    messages: list[Message] = field(default_factory=list)
    _lock: Any = field(default_factory=Lock, repr=False, compare=False)

    def reply(
        self,
        text: str,
        strategy: str | None = None,
        seed: int | None = None,
        max_tokens: int | None = None,
        seeker_emotion: str | None = None,
        system_emotion: str | None = None,
        elicit: str | None = None,
    ) -> Answer:
        """The two emotions, if given, take the place of the model's own reading and of the tone that it derives.

        `elicit` is the `elicit` model's aim.
        """
        emotions = {"seeker_emotion": seeker_emotion, "system_emotion": system_emotion, "elicit": elicit}
        with self._lock:
            request = self._request(text, strategy=strategy, seed=seed, max_tokens=max_tokens, **emotions)
            turn = self.supporter.answer(request)
            self.messages = [*request.messages, turn.as_message()]
            return turn

    def compare(self, text: str, seed: int | None = None) -> list[Answer]:
        """`text` answered in each of the eight strategies, or with each of the three aims. The chat stays as it is."""
        control, names = ("elicit", AIMS) if self.supporter.network.config.elicits else ("strategy", STRATEGIES)
        return self.supporter.answer_all([self._request(text, seed=seed, **{control: name}) for name in names])

    def _request(self, text: str, **controls: Any) -> Request:
        try:
            messages = [*self.messages, Message(role="user", content=text)]
            return Request(messages=messages, situation=self.situation, **controls)
        except ValidationError as error:
            raise EmstremoError(explain(error)) from None
