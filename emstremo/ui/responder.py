"""Carries out one action of the Chat tab, as a stream of patches. It knows nothing of Gradio."""

from dataclasses import dataclass
from secrets import randbits
from typing import Literal

from pydantic import BaseModel

from emstremo.conversation import Text, Turn
from emstremo.errors import EmstremoError
from emstremo.ui import keeping
from emstremo.ui.lab import Lab, Offers
from emstremo.ui.models import Models
from emstremo.ui.protocol import File, Patch, Patches
from emstremo.ui.queue import Queue
from emstremo.ui.session import Exchange, Session
from emstremo.ui.transcript import transcript


class Action(BaseModel):
    kind: Literal[
        "send", "retry", "undo", "show", "version", "pick", "export-json", "export-csv", "export-offers", "import"
    ]
    session: Session = Session()
    selected: int | None = None  # the exchange that the views show; by default the last answered
    index: int = 0  # the version to show, or the offer to pick
    offers: Offers = Offers()
    file: File | None = None
    text: Text = ""
    situation: Text = ""
    strategy: str | None = None
    model: str | None = None
    view: Literal["panels", "compare", "why", "what-if"] = "panels"
    seeker_emotion: str | None = None
    system_emotion: str | None = None


@dataclass
class Responder:
    models: Models
    queue: Queue
    action: Action

    def __post_init__(self) -> None:
        self.session, self.model = self.action.session, self.models.known(self.action.model)
        self.selected = self.action.selected if self.action.selected in self.session.path() else None

    async def patches(self) -> Patches:
        action, session = self.action, self.session
        if action.kind.startswith("export"):
            yield self._export()
            return
        if action.kind == "send" or (action.kind == "retry" and session.tip is not None):
            async for patch in self._write():
                yield patch
        elif action.kind == "undo" and session.tip is not None:
            self.session, self.selected, undone = session.undone(), None, session.exchanges[session.tip]
            taken_back = len(self.session.path()) < len(session.path())
            yield self._chat() | {"give_back": undone.post if taken_back else ""}
        elif action.kind == "import" and action.file:
            yield await self._import(action.file)
        else:
            if action.kind == "version" and 0 <= action.index < len(session.exchanges):
                self.session, self.selected = session.through(action.index), action.index
            elif action.kind == "pick" and 0 <= action.index < len(action.offers.exchanges):
                self.session, self.selected = session.adding(action.offers.exchanges[action.index]), None
            yield self._chat()
        async for patch in self._view():
            yield patch

    def _chat(self, place: int | None = None) -> Patch:
        html = transcript(self.session, self.models.first.guard.scripts.resources, self.selected, place)
        selected = None if self.selected == self.session.tip else self.selected
        state = {"session": self.session.model_dump(), "selected": selected, "answered": bool(self.session.answered())}
        return {"html": {"transcript": html}, "state": state}

    async def _write(self) -> Patches:
        action, before = self.action, self.session
        parent, post = before.tip, action.text
        if action.kind == "retry":
            again = before.exchanges[before.path()[-1] if self.selected is None else self.selected]
            parent, post = again.parent, again.post
        exchange = Exchange(parent=parent, post=post, model=self.model, seed=randbits(32), situation=action.situation)
        request, self.selected = before.request(exchange, action.strategy), None

        def show(turn: Turn | None) -> Session:
            return before.adding(exchange.model_copy(update={"turn": turn}))

        # The guard runs outside the queue, on the model that is always loaded.
        verdict = await self.queue.guard(self.models.first.screen, request)
        exchange.model = self.models.default if verdict.reply else self.model
        exchange.recent_danger = verdict.recent_danger
        self.session = show(None)
        if not verdict.reply:  # not yet kept: a full queue leaves the chat as it was
            yield {"html": self._chat(0)["html"]}
        supporter = await self.queue.wait(self.models.get, exchange.model)
        async with self.queue.writing(supporter, [request], verdict) as (reply,):
            if not verdict.reply:
                yield {"state": self._chat(0)["state"]}
            async for place in self.queue.places(supporter, reply):
                yield self._chat(place)
            if action.view == "panels":  # they need no words, so the browser draws them while those are written
                yield Lab(
                    self.models, self.queue, show(reply.saying("")), len(before.exchanges), action.offers
                ).panels()
            async for turn in self.queue.sentences(reply):
                self.session = show(turn)
                yield self._chat()

    def _lab(self) -> Lab:
        answered = list(self.session.answered())
        index = self.selected if self.selected in answered else answered[-1]
        return Lab(self.models, self.queue, self.session, index, self.action.offers)

    async def _view(self) -> Patches:
        action = self.action
        if not self.session.answered():
            return
        lab = self._lab()
        if action.view == "panels":
            yield lab.panels()
            return
        emotions = (None if name == "Auto" else name for name in (action.seeker_emotion, action.system_emotion))
        views = {"compare": lambda: lab.compare(self.model), "why": lab.why, "what-if": lambda: lab.what_if(*emotions)}
        async for patch in views[action.view]():
            yield patch

    def _export(self) -> Patch:
        if not self.session.exchanges:
            raise EmstremoError("There is nothing to export yet.")
        session, name = self.session, "emstremo-chat.csv"
        if self.action.kind == "export-json":
            name, text = "emstremo-chat.json", keeping.as_json(session, self.action.situation)
        elif self.action.kind == "export-offers" and session.answered():
            lab = self._lab()
            name, text = "emstremo-comparison.csv", keeping.as_csv((lab.at + 1, each) for each in lab.offers.exchanges)
        else:
            numbers = {index: number for number, index in enumerate(session.answered(), 1)}  # as in the plots
            text = keeping.as_csv((numbers.get(index), session.exchanges[index]) for index in session.path())
        return {"download": {"name": name, "text": text}}

    async def _import(self, file: File) -> Patch:
        """Danger anywhere brings up the help. If the last message needed the guard's reply, it gets one."""
        supporter, think = self.models.first, self.queue.think
        with self.queue.place():
            session, situation = await think(lambda: keeping.from_file(file.text(), file.name))
            last = session.exchanges[session.path()[-1]]
            request = session.request(last.model_copy(update={"situation": situation}), None)
            texts = {situation, *(text for each in session.exchanges for text in (each.post, each.situation))}
            for text in filter(None, texts):
                (finding,) = await think(supporter.guard.detector.read, [text])  # singly, so that others go between
                session.help_shown |= finding.danger is not None
            verdict = await think(supporter.screen, request)
            if (
                verdict.reply
                and verdict.risk
                and not (last.answer and supporter.guard.scripts.name_of(last.answer.text))
            ):
                reply = await think(supporter.prepare, request, verdict)
                session = session.adding(
                    last.model_copy(update={"turn": reply.whole(), "aimed": None, "model": self.models.default})
                )
        self.session, self.selected = session, None
        return self._chat() | {"situation": situation}
