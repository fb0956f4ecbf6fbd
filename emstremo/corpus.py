"""Dialogues in ESConv's form, cut into examples: a context and the reply that followed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Annotated, Self

from pydantic import AfterValidator, AliasChoices, AliasPath, BaseModel, BeforeValidator, Field, model_validator

from emstremo.conversation import MAX_MESSAGES, Conversation, Message, Text
from emstremo.labels import EMOTIONS, SEEKER_EMOTIONS, resolve_emotion, resolve_strategy

# As in the split files, then as in the authors' unsplit ESConv.json.
SPEAKERS = {"usr": "usr", "sys": "sys", "seeker": "usr", "supporter": "sys", "speaker": "usr", "listener": "sys"}

Strategy = Annotated[str, AfterValidator(resolve_strategy)]
SeekerEmotion = Annotated[str, AfterValidator(lambda name: resolve_emotion(name, SEEKER_EMOTIONS))]
Tone = Annotated[str, AfterValidator(lambda name: resolve_emotion(name, EMOTIONS))]


def _speaker(name: str) -> str:
    if (speaker := name.strip().lower()) not in SPEAKERS:
        raise ValueError(f"{name[:40]!r} is not one of {', '.join(SPEAKERS)}")
    return SPEAKERS[speaker]


class Line(BaseModel):
    speaker: Annotated[str, AfterValidator(_speaker)]
    text: Annotated[Text, AfterValidator(lambda text: " ".join(text.split()))] = Field(
        validation_alias=AliasChoices("text", "content")
    )
    strategy: Strategy | None = Field(
        None, validation_alias=AliasChoices("strategy", AliasPath("annotation", "strategy"))
    )
    alternatives: dict[Strategy, str] = {}
    tones: dict[Tone, str] = {}  # the same strategy, with other feelings

    @model_validator(mode="after")
    def _supporter_has_strategy(self) -> Self:
        if self.speaker == "sys" and self.text and self.strategy is None:
            raise ValueError("a supporter's line needs a strategy")
        return self

    def as_message(self) -> Message:
        return Message(role="user" if self.speaker == "usr" else "assistant", content=self.text, strategy=self.strategy)


class Dialogue(BaseModel):
    emotion_type: SeekerEmotion
    situation: Annotated[Text, BeforeValidator(lambda text: "" if text is None else text)] = ""
    dialog: Annotated[
        list[Line], Field(max_length=MAX_MESSAGES), AfterValidator(lambda lines: [line for line in lines if line.text])
    ]


@dataclass(frozen=True)
class Example:
    context: Conversation
    reply: str
    strategy: str
    seeker_emotion: str
    tone: str | None = None  # if the reply was written to have one

    def without(self, situation: bool, strategies: bool) -> "Example":
        """The example as a user who gives no situation, or no strategy labels, would send it."""
        messages = self.context.messages
        if strategies:
            messages = [message.model_copy(update={"strategy": None}) for message in messages]
        context = Conversation(messages=messages, situation=None if situation else self.context.situation)
        return replace(self, context=context)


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
        for tone, reply in line.tones.items() if alternatives else ():
            yield Example(context, reply, str(line.strategy), dialogue.emotion_type, tone)


def all_examples(dialogues: Sequence[Dialogue], joined: bool = True) -> list[Example]:
    return [example for dialogue in dialogues for example in examples_of(dialogue, joined)]
