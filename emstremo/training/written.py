"""Our own text, all model-written and model-labelled: whole dialogues, and replies to ESConv's seekers."""

from collections.abc import Mapping
from hashlib import sha256
from typing import Literal

from pydantic import BaseModel

from emstremo.conversation import Conversation
from emstremo.corpus import Dialogue, Example, Strategy, examples_of
from emstremo.storage import read_assets


class Answer(BaseModel):
    context: str  # a digest, since ESConv's text is not ours to ship
    replies: dict[Strategy, str]  # the best first


def read_written(split: Literal["train", "valid"]) -> list[Dialogue]:
    """Every twentieth dialogue of each file is for validation."""
    files = read_assets("dialogues", Dialogue)
    return [each for file in files for number, each in enumerate(file, 1) if (number % 20 == 0) == (split == "valid")]


def read_lessons() -> list[Dialogue]:
    """Short dialogues aimed at the model's faults: its own replies corrected, and replies in several tones."""
    return [each for file in read_assets("lessons/dialogues", Dialogue) for each in file]


def read_answers(folder: str = "replies") -> dict[str, dict[str, str]]:
    return {answer.context: answer.replies for file in read_assets(folder, Answer) for answer in file}


def digest(context: Conversation) -> str:
    texts = [context.situation or "", *(message.content for message in context.messages)]
    return sha256("\n".join(texts).encode()).hexdigest()[:12]


def answered(dialogue: Dialogue, answers: Mapping[str, Mapping[str, str]]) -> list[Example]:
    """An ESConv dialogue's contexts with our replies in place of the supporter's."""
    return [
        Example(example.context, reply, strategy, example.seeker_emotion)
        for example in examples_of(dialogue)
        for strategy, reply in answers.get(digest(example.context), {}).items()
    ]
