"""Reads dialogues in ESConv's form and cuts them into examples: a context and the reply that followed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, model_validator

from emstremo.conversation import ANY_CASE, Conversation, Message
from emstremo.labels import SEEKER_EMOTIONS, resolve_strategy
from emstremo.storage import read_records

Strategy = Annotated[str, AfterValidator(resolve_strategy)]


def _seeker_emotion(name: str) -> str:
    if (emotion := name.strip().lower()) not in SEEKER_EMOTIONS:
        raise ValueError(f"{name!r} is not one of {', '.join(SEEKER_EMOTIONS)}")
    return emotion


class Line(BaseModel):
    speaker: Annotated[Literal["usr", "sys"], ANY_CASE]
    text: Annotated[str, AfterValidator(lambda text: " ".join(text.split()))]
    strategy: Strategy | None = None
    alternatives: dict[Strategy, str] = {}

    @model_validator(mode="after")
    def _supporter_has_strategy(self) -> Self:
        if self.speaker == "sys" and self.strategy is None:
            raise ValueError("a supporter's line needs a strategy")
        return self

    def as_message(self) -> Message:
        return Message(role="user" if self.speaker == "usr" else "assistant", content=self.text, strategy=self.strategy)


class Dialogue(BaseModel):
    emotion_type: Annotated[str, AfterValidator(_seeker_emotion)]
    situation: str = ""
    dialog: Annotated[list[Line], AfterValidator(lambda lines: [line for line in lines if line.text])]


@dataclass(frozen=True)
class Example:
    context: Conversation
    reply: str
    strategy: str
    seeker_emotion: str

    def without(self, situation: bool, strategies: bool) -> "Example":
        """The example as a user who gives no situation, or no strategy labels, would send it."""
        messages = self.context.messages
        if strategies:
            messages = [message.model_copy(update={"strategy": None}) for message in messages]
        context = Conversation(messages=messages, situation=None if situation else self.context.situation)
        return Example(context, self.reply, self.strategy, self.seeker_emotion)


def read_esconv(folder: Path, split: str) -> list[Dialogue]:
    return read_records(folder / f"{split}.txt", Dialogue)


def examples_of(dialogue: Dialogue, joined: bool = True, alternatives: bool = False) -> Iterator[Example]:
    """Joined, as in Table 1: only answers to the seeker, with the supporter's following messages joined on."""
    lines = dialogue.dialog
    messages = [line.as_message() for line in lines]
    for index, line in enumerate(lines):
        if index == 0 or line.speaker == "usr" or (joined and lines[index - 1].speaker == "sys"):
            continue
        run = takewhile(lambda later: later.speaker == "sys", lines[index:]) if joined else [line]
        replies = {str(line.strategy): " ".join(part.text for part in run)} | (
            line.alternatives if alternatives else {}
        )
        context = Conversation(messages=messages[:index], situation=dialogue.situation)
        for strategy, reply in replies.items():
            yield Example(context, reply, strategy, dialogue.emotion_type)


def all_examples(dialogues: Sequence[Dialogue], joined: bool = True) -> list[Example]:
    return [example for dialogue in dialogues for example in examples_of(dialogue, joined)]
