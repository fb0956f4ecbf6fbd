"""The Replay tab: a dialogue from an ESConv file, step by step, with the model's reply beside the person's."""

from html import escape
from itertools import takewhile

import gradio as gr
from pydantic import BaseModel, Field

from emstremo.chat.policy import ruled_out
from emstremo.conversation import Request
from emstremo.corpus import Dialogue, examples_of
from emstremo.errors import EmstremoError
from emstremo.storage import parse_records
from emstremo.ui.controls import figures, html, slot
from emstremo.ui.keeping import FORMAT
from emstremo.ui.lab import panels
from emstremo.ui.models import Models
from emstremo.ui.protocol import File, Patch, Patches
from emstremo.ui.queue import Queue
from emstremo.ui.session import Exchange
from emstremo.ui.transcript import button, caveat, post_bubble, strategy_label, waiting_mark

WELCOME = (
    "<p>Open a file of ESConv dialogues (ESConv.json, or a split such as valid.txt), pick one and step through it. "
    "At each step the model answers the same history as the human supporter did. The file is not stored.</p>"
)
LISTED_CHARACTERS = 80


class Step(BaseModel):
    file: File | None = None
    dialogue: Dialogue | None = None
    step: int = Field(0, ge=0)
    answers: list[Exchange] = []  # the model's, for the steps taken so far
    model: str | None = None


def build_replay_tab() -> None:
    with gr.Row(elem_id="replay-layout"):
        with gr.Column(scale=5, min_width=320):
            top = slot("replay-top", "buttons", button("Open a file", "open") + slot("dialogues"))
            html(slot("replay-column", "", top + slot("replay-notice", "notice") + slot("replay", "", WELCOME)))
        with gr.Column(scale=7, min_width=320):
            html(figures(*(f"replay-{name}-panel" for name in ("policy", "seeker", "system", "graph"))))


async def replay(models: Models, queue: Queue, sent: Step) -> Patches:
    dialogue, step, answers, model = sent.dialogue, sent.step, sent.answers, models.known(sent.model)
    if sent.file:
        with queue.place():
            dialogues = await queue.think(_read, sent.file)
        yield _listing(dialogues)
        dialogue, step, answers = dialogues[0], 0, []
    if dialogue is None:
        return
    examples = list(examples_of(dialogue))
    if not examples:
        yield {"html": {"replay": "<p>In this dialogue the supporter never answers the seeker.</p>"}}
        return
    answers = list(takewhile(lambda each: each.turn and each.model == model, answers))
    step = min(step, len(answers), len(examples) - 1)
    request = Request(**dict(examples[step].context), seed=step)
    seen = len(request.messages)

    def page(ours: str) -> Patch:
        history = [
            post_bubble(line.text) if line.speaker == "usr" else _said("bubble supporter", line.strategy, line.text)
            for line in dialogue.dialog[:seen]
        ]
        run = takewhile(lambda line: line.speaker == "sys", dialogue.dialog[seen:])
        theirs = "".join(_said("", line.strategy, line.text) for line in run)
        about = f'<p class="heading"><b>Labelled {dialogue.emotion_type}.</b> {escape(dialogue.situation)}</p>'
        pair = f'<h3>The person</h3><h3>The model</h3><div class="card">{theirs}</div><div class="card">{ours}</div>'
        steps = (
            button("‹ Back", "step", step - 1, enabled=step > 0)
            + f"<span>Step {step + 1} of {len(examples)}</span>"
            + button("Next ›", "step", step + 1, enabled=step + 1 < len(examples))
        )
        log = f'<div class="log" tabindex="0"><div>{about}{"".join(history)}</div></div>'
        return {"html": {"replay": f'{log}<div class="cards pair">{pair}</div><div class="buttons">{steps}</div>'}}

    if step == len(answers):
        yield page(waiting_mark(0))
        verdict = await queue.guard(models.first.screen, request)
        supporter = await queue.wait(models.get, model)
        async with queue.writing(supporter, [request], verdict) as (reply,):
            async for place in queue.places(supporter, reply):
                yield page(waiting_mark(place))
            written = await queue.wait(reply.whole)
        answers.append(Exchange(parent=None, post="-", turn=written, model=model, recent_danger=verdict.recent_danger))
    turns = [each.turn for each in answers if each.turn]
    plots = panels(turns, step, ruled_out(request, answers[step].recent_danger), models.transitions[model])
    yield page(_said("", turns[step].strategy, turns[step].text, caveat(turns[step]))) | {
        "plots": {f"replay-{name}": figure for name, figure in plots.items()},
        "state": {"step": step, "answers": [each.model_dump() for each in answers]},
    }


def _read(file: File) -> list[Dialogue]:
    if f'"{FORMAT}"' in (text := file.text()):
        raise EmstremoError(f"{file.name} is a saved chat: open it with Import, in the Chat tab.")
    if not (dialogues := parse_records(text, file.name, Dialogue)):
        raise EmstremoError(f"{file.name} holds no dialogues.")
    return dialogues


def _listing(dialogues: list[Dialogue]) -> Patch:
    options = "".join(
        f"<option>{number}. {each.emotion_type}: {escape(each.situation[:LISTED_CHARACTERS])}</option>"
        for number, each in enumerate(dialogues, 1)
    )
    return {
        "html": {"dialogues": f'<select aria-label="Dialogue">{options}</select>'},
        "state": {
            "dialogues": [each.model_dump(exclude_defaults=True) for each in dialogues],
            "chosen": 0,
            "answers": [],
        },
    }


def _said(classes: str, strategy: str | None, text: str, note: str = "") -> str:
    return f'<div class="{classes}">{strategy_label(str(strategy), note)}<p dir="auto">{escape(text)}</p></div>'
