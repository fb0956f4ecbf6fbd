"""What `elicit` learns from: replies, each labelled with the emotion of the other person's next message."""

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from io import StringIO
from itertools import cycle
from pathlib import Path
from typing import Literal

import torch
from pydantic import BaseModel
from torch import Tensor

from emstremo.conversation import Conversation, Message
from emstremo.corpus import Dialogue, examples_of
from emstremo.errors import EmstremoError
from emstremo.labels import ELICITED, ELICITED_FROM, EMOTIONS, ROLES
from emstremo.storage import read_assets, read_text

RECENT_MESSAGES = 3  # of an ESConv context: the time goes further on more replies
COLUMNS = ("dialog_id", "actor", "text")


@dataclass(frozen=True)
class Answered:
    context: Conversation
    reply: str
    next_message: str


@dataclass(frozen=True)
class Aimed:
    context: Conversation
    reply: str
    emotion: str  # e


class _Written(BaseModel):
    messages: list[str]  # the seeker's and the supporter's in turn
    replies: dict[Literal["joy", "trust", "anticipation"], str]


def _in_turn(texts: Iterable[str]) -> Conversation:
    return Conversation(messages=[Message(role=role, content=text) for role, text in zip(cycle(ROLES), texts)])


def read_aimed(split: Literal["train", "valid"]) -> list[list[Aimed]]:
    """Our own, a context with its three replies. Every twentieth of each file is for validation."""
    return [
        [Aimed(_in_turn(each.messages), reply, aim) for aim, reply in each.replies.items()]
        for file in read_assets("aims", _Written)
        for number, each in enumerate(file, 1)
        if (number % 20 == 0) == (split == "valid")
    ]


def read_empathetic(folder: Path) -> list[Answered]:
    """EmpatheticDialogues: the listener's replies that the speaker answered."""
    dialogues: dict[tuple[Path, str], list[str]] = {}
    for path in sorted(path for path in folder.glob("*") if path.suffix.lower() == ".csv"):
        for name, actor, text in _rows(path):
            turns = dialogues.setdefault((path, name), [])
            if text and actor.lower() == ("speaker", "listener")[len(turns) % 2]:
                turns.append(text)
    found = [
        Answered(_in_turn(turns[:at]), turns[at], turns[at + 1])
        for turns in dialogues.values()
        for at in range(1, len(turns) - 1, 2)
    ]
    if not found:
        raise EmstremoError(f"{folder} holds no EmpatheticDialogues .csv files; see docs/training.md.")
    return found


def _rows(path: Path) -> Iterator[list[str]]:
    table = csv.reader(StringIO(read_text(path)))
    rows = ([cell.strip() for cell in row] for row in table if any(map(str.strip, row)))
    header = [name.lower() for name in next(rows, [])]
    if not set(COLUMNS) <= set(header):
        raise EmstremoError(f"{path} must begin with the comma-separated columns Dialog_ID, Type, Actor and Text.")
    places = [header.index(name) for name in COLUMNS]
    for row in rows:
        if len(row) <= max(places) or any(row[len(header) :]):
            raise EmstremoError(f"{path}, line {table.line_num}: {len(row)} cells for {len(header)} columns.")
        yield [row[place] for place in places]


def answered_in(dialogue: Dialogue) -> Iterator[Answered]:
    for example in examples_of(dialogue):
        messages = example.context.messages
        if following := [line.text for line in dialogue.dialog[len(messages) :] if line.speaker == "usr"]:
            yield Answered(Conversation(messages=messages[-RECENT_MESSAGES:]), example.reply, following[0])


def labelled(examples: Sequence[Answered], labeller: Callable[[list[str]], Tensor]) -> list[Aimed]:
    """Model-labelled: of the nine, the one whose GoEmotions labels get the most probability."""
    if not examples:
        return []
    table = torch.tensor([[name in ELICITED_FROM[label] for label in ELICITED] for name in EMOTIONS]).float()
    best = (labeller([each.next_message for each in examples]).cpu() @ table).argmax(-1)
    return [Aimed(each.context, each.reply, ELICITED[at]) for each, at in zip(examples, best, strict=True)]
