"""Carries out one action of the Chat tab, as a stream of views. It knows nothing of Gradio."""

import sys
import traceback
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass

from anyio import to_thread
from pydantic import ValidationError

from emstremo.chat.policy import ruled_out
from emstremo.conversation import Request, Turn
from emstremo.errors import EmstremoError, explain
from emstremo.safety.guard import Verdict
from emstremo.ui.models import Models, Queue
from emstremo.ui.session import Action, Session


@dataclass
class View:
    session: Session
    model: str
    redraw: bool = False  # the panels change once a turn, not with each sentence
    waiting: bool = False
    notice: str = ""
    give_back: str = ""  # typed text that returns to the message box


@dataclass
class Responder:
    models: Models
    queue: Queue

    async def views(self, sent: str) -> AsyncIterator[View]:
        action = Action(kind="show")
        try:
            action = Action.model_validate_json(sent)
            async for view in self._carry_out(action):
                yield view
            return
        except ValidationError as error:
            notice = explain(error)
        except EmstremoError as error:
            notice = str(error)
        except Exception as error:
            # Where it failed, but not the error's own words: those may quote the message.
            print(f"{type(error).__name__} at", *traceback.format_tb(error.__traceback__), sep="\n", file=sys.stderr)
            notice = "Something went wrong on our side. Please try again."
        yield View(action.session, self.models.known(action.model), redraw=True, notice=notice, give_back=action.text)

    async def _carry_out(self, action: Action) -> AsyncIterator[View]:
        session, model = action.session, self.models.known(action.model)
        last_post = session.exchanges[-1].post if session.exchanges else ""
        if action.kind == "undo":
            yield View(session.without_last(), model, redraw=True, give_back=last_post)
            return
        if action.kind == "show" or (action.kind == "retry" and not last_post):
            yield View(session, model, redraw=True)
            return

        session = session.asking(action.text) if action.kind == "send" else session.without_last().asking(last_post)
        request = session.request(action.situation, action.strategy)
        # The guard runs outside the queue, on the model that is always loaded.
        verdict = await to_thread.run_sync(self.models.first.screen, request)
        if verdict.reply:
            turn = await to_thread.run_sync(self.models.first.scripted_turn, request, verdict)
            yield View(session.answered(turn, {}), model, redraw=True)
            return
        with self.queue.place():
            yield View(session, model, waiting=True)
            reasons, first = ruled_out(request.replies(), verdict.recent_danger), True
            async for turn in self.queue.run(self._write(model, request, verdict)):
                yield View(session.answered(turn, reasons), model, redraw=first)
                first = False

    def _write(self, model: str, request: Request, verdict: Verdict) -> Iterator[Turn]:
        yield from self.models.get(model).write(request, verdict)
