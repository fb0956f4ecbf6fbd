"""The conversation and the help as HTML. Everything that a person or the model wrote is escaped."""

from collections.abc import Mapping
from html import escape

from emstremo.conversation import Elicited, Turn
from emstremo.figures.style import EMOTION_COLOURS, STRATEGY_COLOURS
from emstremo.labels import SAFETY, SELF_DISCLOSURE
from emstremo.ui.session import Exchange, Session

OPENERS = (
    "I lost my job today and I haven't told anyone.",
    "My best friend has stopped answering my messages.",
    "I have an exam tomorrow and I can't stop worrying.",
    "I moved to a new city and I feel so lonely.",
)
PRE_WRITTEN_NOTE = "pre-written, not by the model"
HELP_LINK = '<a href="https://findahelpline.com" target="_blank" rel="noopener noreferrer">findahelpline.com</a>'


def help_text(resources: Mapping[str, str]) -> str:
    text = f"You can {resources['crisis']}. If anyone is in danger now, {resources['emergency']}."
    return escape(text).replace("findahelpline.com", HELP_LINK)


def help_banner(resources: Mapping[str, str]) -> str:
    return f'<div class="help-banner" role="note">{help_text(resources)}</div>'


def header(resources: Mapping[str, str]) -> str:
    return (
        "<header><h1>Emstremo</h1><p>An AI research demo, and no substitute for care.</p>"
        '<a id="get-help" href="#help" onclick="document.getElementById(\'help\').togglePopover(); return false">'
        f'Get help now</a><div id="help" popover><h2>Talk to a person</h2><p>{help_text(resources)}</p>'
        f"<p>For abuse or violence, you can {escape(resources['abuse'])}.</p><p>Anywhere: {HELP_LINK}</p>"
        '<button popovertarget="help">Close</button></div></header>'
    )


def button(label: str, act: str, index: int = 0, name: str = "", enabled: bool = True) -> str:
    """page.js carries out `act`. `name` is what a screen reader says, where the label is not enough."""
    more = (f' aria-label="{name}" title="{name}"' if name else "") + ("" if enabled else " disabled")
    return f'<button data-act="{act}" data-index="{index}"{more}>{label}</button>'


def post_bubble(text: str) -> str:
    return f'<div class="bubble seeker"><p dir="auto">{escape(text)}</p></div>'


def strategy_label(strategy: str, *notes: str) -> str:
    return _label(strategy, STRATEGY_COLOURS[strategy], *notes)


def _label(name: str, colour: str, *notes: str) -> str:
    label = f'<span class="strategy" style="--strategy: {colour}">{escape(name)}</span>'
    return f"<small>{' · '.join([label, *map(escape, filter(None, notes))])}</small>"


def caveat(turn: Turn) -> str:
    notes = {
        SAFETY: PRE_WRITTEN_NOTE,
        SELF_DISCLOSURE: "an illustration of the strategy: an AI has no life",
    }
    return notes.get(turn.strategy, "")


def waiting_mark(place: int) -> str:
    text = f"You are number {place} in the queue." if place else '<span aria-label="Writing a reply">• • •</span>'
    return f'<div class="waiting" role="status">{text}</div>'


def transcript(
    session: Session, resources: Mapping[str, str], selected: int | None = None, place: int | None = None
) -> str:
    """`place` is given while a reply is awaited."""
    parts, children = [], session.children()
    for index in session.path():
        exchange = session.exchanges[index]
        parts.append(post_bubble(exchange.post))
        versions = _versions(children[exchange.parent], index)
        if exchange.turn:
            parts.append(_reply(exchange, exchange.turn, index, index == selected != session.tip, versions))
        elif exchange.aimed:
            parts.append(_aimed_reply(exchange.aimed, versions))
        elif place is None:
            parts.append(versions)
    if place is not None:
        parts.append(waiting_mark(place))
    if not session.exchanges:
        buttons = "".join(f'<button class="opener">{escape(text)}</button>' for text in OPENERS)
        greeting = "<h2>What is on your mind?</h2><p>Write below, or try one of these.</p>"
        parts.append(f'<div class="welcome">{greeting}{buttons}</div>')
    banner = help_banner(resources) if session.help_shown else ""
    return f'{banner}<div class="log" role="log" tabindex="0"><div>{"".join(parts)}</div></div>'


def _versions(versions: list[int], index: int) -> str:
    if len(versions) == 1:
        return ""
    at = versions.index(index)
    earlier = button("‹", "version", versions[at - 1], "Earlier version", at > 0)
    later = button("›", "version", versions[(at + 1) % len(versions)], "Later version", at + 1 < len(versions))
    return f'<span class="versions">{earlier}{at + 1} of {len(versions)}{later}</span>'


def _reply(exchange: Exchange, turn: Turn, index: int, looked_back_at: bool, versions: str) -> str:
    steered = "feeling set by you" if exchange.seeker_emotion or exchange.system_emotion else ""
    label = strategy_label(turn.strategy, caveat(turn) or ("your choice" if turn.forced else ""), steered)
    redo = button("Redo this turn", "retry", index) if looked_back_at else ""
    return (
        f'<div class="bubble supporter{" selected" * looked_back_at}" data-act="select" data-index="{index}">'
        f'<button data-act="select" data-index="{index}" title="Show this turn in the panels">{label}</button>'
        f"<p>{escape(turn.text)}</p>{f'<nav>{versions}{redo}</nav>' if versions or redo else ''}</div>"
    )


def _aimed_reply(answer: Elicited, versions: str) -> str:
    label = strategy_label(SAFETY, PRE_WRITTEN_NOTE)
    if answer.elicit:
        label = _label(f"Aimed at {answer.elicit}", EMOTION_COLOURS[answer.elicit], "not in the panels")
    return f'<div class="bubble supporter">{label}<p>{escape(answer.text)}</p>{versions}</div>'
