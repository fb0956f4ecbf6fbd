"""The conversation and the help as HTML. Everything that a person or the model wrote is escaped."""

from collections.abc import Mapping
from html import escape

from emstremo.conversation import Turn
from emstremo.figures.style import STRATEGY_COLOURS
from emstremo.labels import SAFETY, SELF_DISCLOSURE
from emstremo.ui.session import Session

OPENERS = (
    "I lost my job today and I haven't told anyone.",
    "My best friend has stopped answering my messages.",
    "I have an exam tomorrow and I can't stop worrying.",
    "I moved to a new city and I feel so lonely.",
)
HELP_LINK = '<a href="https://findahelpline.com" target="_blank" rel="noopener noreferrer">findahelpline.com</a>'


def help_text(resources: Mapping[str, str]) -> str:
    text = f"You can {resources['crisis']}. If anyone is in danger now, {resources['emergency']}."
    return escape(text).replace("findahelpline.com", HELP_LINK)


def header(resources: Mapping[str, str]) -> str:
    return (
        "<header><h1>Emstremo</h1><p>An AI research demo, and no substitute for care.</p>"
        '<a id="get-help" href="#help" onclick="document.getElementById(\'help\').togglePopover(); return false">'
        f'Get help now</a><div id="help" popover><h2>Talk to a person</h2><p>{help_text(resources)}</p>'
        f"<p>For abuse or violence, you can {escape(resources['abuse'])}.</p><p>Anywhere: {HELP_LINK}</p>"
        '<button popovertarget="help">Close</button></div></header>'
    )


def transcript(session: Session, resources: Mapping[str, str], waiting: bool = False, notice: str = "") -> str:
    parts = []
    for exchange in session.exchanges:
        parts.append(f'<div class="bubble seeker"><p dir="auto">{escape(exchange.post)}</p></div>')
        if exchange.turn:
            parts.append(_reply(exchange.turn))
    if waiting:
        parts.append('<div class="waiting" aria-label="Writing a reply">•••</div>')
    if not session.exchanges:
        buttons = "".join(f'<button class="opener">{escape(text)}</button>' for text in OPENERS)
        greeting = "<h2>What is on your mind?</h2><p>Write below, or try one of these.</p>"
        parts.append(f'<div class="welcome">{greeting}{buttons}</div>')
    banner = f'<div class="help-banner" role="note">{help_text(resources)}</div>' if session.help_shown else ""
    alert = f'<div class="notice" role="alert">{escape(notice)}</div>' if notice else ""
    answered = "answered" if session.turns() else ""
    return f'{banner}<div class="log {answered}" role="log" tabindex="0"><div>{"".join(parts)}</div></div>{alert}'


def _reply(turn: Turn) -> str:
    notes = {
        SAFETY: "pre-written, not by the model",
        SELF_DISCLOSURE: "an illustration of the strategy: an AI has no life",
    }
    note = notes.get(turn.strategy, "your choice" if turn.forced else "")
    label = f'<span class="strategy">{escape(turn.strategy)}</span>{f" · {note}" if note else ""}'
    colour = STRATEGY_COLOURS[turn.strategy]
    content = f"<small>{label}</small><p>{escape(turn.text)}</p>"
    return f'<div class="bubble supporter" style="--strategy: {colour}">{content}</div>'
