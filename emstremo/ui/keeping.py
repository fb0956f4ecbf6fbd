"""A conversation as a file: JSON to keep it whole, and CSV for a spreadsheet."""

import csv
import io
from collections.abc import Iterable
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json

from emstremo.conversation import Text
from emstremo.errors import EmstremoError, explain
from emstremo.ui.session import DISTRIBUTIONS, Exchange, Session

FORMAT, VERSION = "emstremo-conversation", 1
_WHICH_FILES = "Import takes a file saved with Export JSON; an ESConv file opens in the Replay tab."
_OF_EXCHANGE = ("model", "seed", "situation", "seeker_emotion", "system_emotion")
_OF_TURN = ("strategy", "forced", "risk")


class Saved(Session):
    format: str = FORMAT
    version: int = VERSION
    situation: Text = ""


def as_json(session: Session, situation: str) -> str:
    return Saved(**dict(session), situation=situation).model_dump_json(indent=1) + "\n"


def from_file(text: str, name: str) -> tuple[Session, str]:
    """The conversation and its situation."""
    try:
        found = from_json(text)
    except ValueError as error:
        raise EmstremoError(f"{name} is not JSON ({error}). {_WHICH_FILES}") from error
    if not isinstance(found, dict) or found.get("format") != FORMAT:
        raise EmstremoError(f"{name} is not a saved chat. {_WHICH_FILES}")
    if isinstance(version := found.get("version"), int) and version > VERSION:
        raise EmstremoError(f"{name} has version {version}, which needs a newer Emstremo.")
    try:
        saved = Saved.model_validate(found)
    except ValidationError as error:
        raise EmstremoError(f"{name}: {explain(error)}") from error
    if not saved.exchanges:
        raise EmstremoError(f"{name} holds no messages.")
    return Session(exchanges=saved.exchanges, tip=saved.tip, help_shown=saved.help_shown), saved.situation


def as_csv(turns: Iterable[tuple[int | None, Exchange]]) -> str:
    """A row for each numbered turn. The byte-order mark tells Excel that it is UTF-8."""
    columns = [(name, label) for name, labels in DISTRIBUTIONS.items() for label in labels]
    table = csv.writer(text := io.StringIO())
    table.writerow(["turn", "message", "reply", *_OF_TURN, *_OF_EXCHANGE, *map(": ".join, columns), "elicit"])
    for number, exchange in turns:
        turn = exchange.answer.model_dump() if exchange.answer else {}
        cells = [exchange.post, *map(turn.get, ("text", *_OF_TURN)), *map(dict(exchange).get, _OF_EXCHANGE)]
        shares = [f"{turn[name][label]:.6f}" if name in turn else "" for name, label in columns]
        table.writerow([number, *map(_as_text, cells), *shares, turn.get("elicit")])
    return "\ufeff" + text.getvalue()


def _as_text(cell: Any) -> Any:
    """A spreadsheet would run what starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
