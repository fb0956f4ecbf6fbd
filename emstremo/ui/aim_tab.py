"""The Aim tab: one message answered by `elicit` with each of its three aims."""

from hashlib import sha256
from html import escape

import gradio as gr
from pydantic import BaseModel, Field

from emstremo.conversation import Text
from emstremo.errors import EmstremoError
from emstremo.figures.aims import aim_figure
from emstremo.labels import AIM_MEANINGS, AIMS, SAFETY
from emstremo.ui.controls import html, message_box, slot
from emstremo.ui.lab import Offers, quoted
from emstremo.ui.models import Models
from emstremo.ui.protocol import Patch, Patches
from emstremo.ui.queue import Queue
from emstremo.ui.session import Exchange, Session
from emstremo.ui.transcript import PRE_WRITTEN_NOTE, button, help_banner, strategy_label, waiting_mark

SAMPLES = 3  # of z, for each aim
EXPLANATION = (
    "<p>The chat picks the feeling that a reply <i>shows</i>. Here another model picks the feeling that a reply should "
    "<i>bring about</i>. It answers the chat's last message, or the next one if you write it here. "
    "It is an experiment, and it often misreads.</p>"
)
LOADING = '<div class="waiting" role="status">Loading this model. The first time takes a minute or two.</div>'


class Aiming(BaseModel):
    session: Session = Session()
    text: Text = ""  # a new message; without one, the last is answered again
    situation: Text = ""
    seed: int = Field(0, ge=0, lt=2**31)
    offers: Offers = Offers()


def build_aim_tab() -> None:
    html(EXPLANATION)
    with gr.Row(elem_id="aim-composer"):
        message_box("A new message", "A new message, if you like", elem_id="aim-message")
        gr.Button("Write", variant="primary", scale=0, min_width=80, elem_id="aim-send")
    columns = "".join(slot(f"aim-{aim}", "aimed") + slot(f"aim-{aim}-plot", "figure") for aim in AIMS)
    html(slot("aim-notice", "notice") + slot("aim-heading") + slot("aims", "", columns))


def _showing(heading: str, columns: dict[str, str] | None = None) -> Patch:
    return {"html": {"aim-heading": heading} | {f"aim-{aim}": (columns or {}).get(aim, "") for aim in AIMS}}


def _card(text: str, offer: int, label: str = "") -> str:
    use = button("Use in the chat", "take", offer)
    return f'<div class="card">{label}<p>{escape(text)}</p><nav>{use}</nav></div>'


async def draw_aims(models: Models, queue: Queue, sent: Aiming) -> Patches:
    session, offers = sent.session, sent.offers
    if models.eliciting is None:
        raise EmstremoError("No elicit model is installed.")
    if sent.text.strip():
        parent, post = session.tip, sent.text
    elif session.tip is not None:
        parent, post = session.exchanges[session.tip].parent, session.exchanges[session.tip].post
    else:
        yield _showing("")
        return
    asked = Exchange(parent=parent, post=post, model=models.eliciting, situation=sent.situation)
    drafts = [(asked.model_copy(update={"seed": sent.seed + draw}), aim) for aim in AIMS for draw in range(SAMPLES)]
    requests = [session.request(exchange, None).model_copy(update={"elicit": aim}) for exchange, aim in drafts]
    key, heading = sha256(f"{parent} {requests[0].model_dump_json()}".encode()).hexdigest(), quoted(post)
    resources = models.first.guard.scripts.resources

    if key != offers.key or len(offers.exchanges) != len(drafts):
        verdict = await queue.guard(models.screen, models.eliciting, requests[0])
        if verdict.reply:  # from the model that is always loaded, so that help never waits
            async with queue.writing(models.first, [session.request(asked, None)], verdict) as (scripted,):
                offer = asked.model_copy(update={"turn": scripted.whole(), "model": models.default})
            label, banner = strategy_label(SAFETY, PRE_WRITTEN_NOTE), help_banner(resources) * bool(verdict.risk)
            state = {"offers": Offers(exchanges=[offer]).model_dump()}
            yield _showing(banner + heading + _card(verdict.reply, 0, label)) | {"state": state}
            return
        yield _showing(heading + (waiting_mark(0) if models.is_loaded(models.eliciting) else LOADING))
        supporter = await queue.wait(models.get, models.eliciting)
        async with queue.writing(supporter, requests, verdict) as replies:
            async for place in queue.places(supporter, replies[0]):
                yield _showing(heading + waiting_mark(place))
            answers = [await queue.wait(reply.whole) for reply in replies]
        written = zip(drafts, answers, strict=True)
        changed = [each.model_copy(update={"aimed": answer}) for (each, _), answer in written]
        offers = Offers(key=key, exchanges=changed)

    answers = [each.aimed for each in offers.exchanges if each.aimed]
    heading = help_banner(resources) * any(answer.risk for answer in answers) + heading
    places = {aim: range(SAMPLES * column, SAMPLES * (column + 1)) for column, aim in enumerate(AIMS)}
    columns = {
        aim: f"<h3>{aim.title()} <small>{AIM_MEANINGS[aim]}</small></h3>"
        + "".join(_card(answers[at].text, at) for at in own)
        for aim, own in places.items()
    }
    plots = {f"aim-{aim}-plot": aim_figure(aim, [answers[at] for at in own]) for aim, own in places.items()}
    yield _showing(heading, columns) | {"state": {"offers": offers.model_dump()}, "plots": plots}
