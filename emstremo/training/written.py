"""Our own text, all model-written and model-labelled: whole dialogues, and replies to ESConv's seekers."""

from collections.abc import Mapping
from hashlib import sha256
from typing import Literal

from pydantic import BaseModel

from emstremo.conversation import Conversation
from emstremo.storage import read_records, shipped
from emstremo.training.corpus import Dialogue, Example, Strategy, examples_of


class Answer(BaseModel):
    context: str  # a digest, since ESConv's text is not ours to ship
    replies: dict[Strategy, str]  # the best first


def read_written(split: Literal["train", "valid"]) -> list[Dialogue]:
    """Every twentieth dialogue of each file is for validation."""
    files = [read_records(path, Dialogue) for path in sorted(shipped("assets", "dialogues").glob("*.jsonl"))]
    return [each for file in files for number, each in enumerate(file, 1) if (number % 20 == 0) == (split == "valid")]


def read_answers() -> dict[str, dict[str, str]]:
    paths = sorted(shipped("assets", "replies").glob("*.jsonl"))
    return {answer.context: answer.replies for path in paths for answer in read_records(path, Answer)}


def digest(context: Conversation) -> str:
    texts = [context.situation or "", *(message.content for message in context.messages)]
    return sha256("\n".join(texts).encode()).hexdigest()[:12]


def answered(dialogue: Dialogue, answers: Mapping[str, Mapping[str, str]], best_only: bool = False) -> list[Example]:
    """An ESConv dialogue's contexts with our replies in place of the supporter's."""
    return [
        Example(example.context, reply, strategy, example.seeker_emotion)
        for example in examples_of(dialogue)
        for strategy, reply in list(answers.get(digest(example.context), {}).items())[: 1 if best_only else None]
    ]
