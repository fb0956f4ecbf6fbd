"""A conversation as plain data: what is asked, and what is answered."""

import re
from functools import partial
from itertools import zip_longest
from typing import Annotated, Any, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from emstremo.errors import EmstremoError
from emstremo.labels import AIMS, EMOTIONS, SAFETY, SEEKER_EMOTIONS, Role, resolve_emotion, resolve_strategy

MAX_CHARACTERS = 20_000
MAX_MESSAGES = 1_000
SUBSTANTIAL_WORDS = 4

_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
_SMALL_TALK = re.compile(
    "hi|hello|hey|there|good|morning|afternoon|evening|how|are|is|you|your|doing|day|today|i|i'm|im|am"
    "|ok|okay|fine|well|thanks|thank|and|so|the|a|to|it"
)


def _encodable(text: Any) -> Any:
    # Half an emoji, as a cut in a browser leaves it, would crash every tokenizer.
    return _LONE_SURROGATE.sub("\ufffd", text) if isinstance(text, str) else text


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("the message is blank")
    return text


def _forced_strategy(name: str | None) -> str | None:
    return None if name is None or name.strip().lower() in ("", "auto") else resolve_strategy(name)


def _past_strategy(name: str | None) -> str | None:
    return SAFETY if name and name.strip().lower() == SAFETY.lower() else _forced_strategy(name)


def _chosen_emotion(labels: tuple[str, ...], name: str | None) -> str | None:
    return None if name is None or name.strip().lower() in ("", "auto") else resolve_emotion(name, labels)


ANY_CASE = BeforeValidator(lambda name: name.strip().lower() if isinstance(name, str) else name)
Text = Annotated[str, BeforeValidator(_encodable)]
NotBlank = Annotated[Text, AfterValidator(_not_blank)]


class Message(BaseModel):
    model_config = ConfigDict(frozen=True)

    role: Annotated[Role, ANY_CASE]
    content: NotBlank
    strategy: Annotated[str | None, AfterValidator(_past_strategy)] = None


class Conversation(BaseModel):
    messages: list[Message] = Field(min_length=1)
    situation: Text | None = None

    def posts(self) -> list[str]:
        """What the seeker wrote, oldest first."""
        return [message.content for message in self.messages if message.role == "user"]

    def replies(self) -> list[Message]:
        return [message for message in self.messages if message.role == "assistant"]

    def last_post(self) -> str:
        return (self.posts() or [self.stated_situation()])[-1]

    def stated_situation(self) -> str:
        return (self.situation or "").strip()

    def situation_or_stand_in(self) -> str:
        """The situation given, or else the seeker's first substantial message."""
        return self.stated_situation() or next(filter(_is_substantial, self.posts()), self.last_post())

    def past_limits(self) -> str | None:
        """Why the conversation is too large, if it is."""
        if len(self.messages) > MAX_MESSAGES:
            return f"The conversation has {len(self.messages):,} messages; the limit is {MAX_MESSAGES:,}."
        texts = {"The situation": self.situation or ""}
        for number, (message, answer) in enumerate(zip_longest(self.messages, self.messages[1:]), 1):
            # An over-long message that the guard has answered must not end the chat.
            if answer is None or answer.strategy != SAFETY:
                texts[f"Message {number}"] = message.content
        for name, text in texts.items():
            if len(text) > MAX_CHARACTERS:
                return f"{name} has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}."
        return None

    def within_limits(self) -> Self:
        """What the model reads of a conversation that the guard let past the limits."""
        messages = [
            message.model_copy(update={"content": message.content.strip()[-MAX_CHARACTERS:]})
            for message in self.messages[-MAX_MESSAGES:]
        ]
        return self.model_copy(update={"messages": messages, "situation": self.stated_situation()[:MAX_CHARACTERS]})


def _is_substantial(post: str) -> bool:
    words = re.findall(r"[\w']+", post.lower())
    telling = sum(not _SMALL_TALK.fullmatch(word) for word in words)
    return telling >= 2 and len(words) >= SUBSTANTIAL_WORDS


class Request(Conversation):
    strategy: Annotated[str | None, AfterValidator(_forced_strategy)] = None
    seeker_emotion: Annotated[str | None, AfterValidator(partial(_chosen_emotion, SEEKER_EMOTIONS))] = None  # sets p^e
    system_emotion: Annotated[str | None, AfterValidator(partial(_chosen_emotion, EMOTIONS))] = None  # sets p^v
    elicit: Annotated[str | None, AfterValidator(partial(_chosen_emotion, AIMS))] = None
    seed: int | None = Field(default=None, ge=-(2**63), lt=2**64)
    max_tokens: int | None = Field(default=None, gt=0)

    def check_controls(self, elicits: bool) -> None:
        """Refuses those that belong to the other kind of model."""
        if self.elicit and not elicits:
            raise EmstremoError("Only the elicit model takes an 'elicit' aim; steer this one with 'strategy'.")
        for name in ("strategy", "seeker_emotion", "system_emotion") if elicits else ():
            if getattr(self, name):
                raise EmstremoError(f"The elicit model takes no {name!r}; aim it with 'elicit': {', '.join(AIMS)}.")


class Turn(BaseModel):
    """One answer. Every distribution maps labels to probabilities that sum to 1."""

    text: str
    strategy: str
    forced: bool
    strategy_policy: dict[str, float]
    seeker_emotion: dict[str, float]
    message_emotion: dict[str, float]
    system_emotion: dict[str, float]
    risk: str | None

    def as_message(self) -> Message:
        return Message(role="assistant", content=self.text, strategy=self.strategy)


class Elicited(BaseModel):
    """One answer of the `elicit` model."""

    text: str
    elicit: str | None  # the aim; None if the guard wrote the reply
    elicited_emotion: dict[str, float]  # the discriminator's guess at what the reply will bring about
    risk: str | None

    def as_message(self) -> Message:
        return Message(role="assistant", content=self.text, strategy=None if self.elicit else SAFETY)


Answer = TypeVar("Answer", bound=Turn | Elicited)
