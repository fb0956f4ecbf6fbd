"""A tab's conversation. The browser holds it and sends it with each action; the server keeps nothing."""

from typing import Self

from pydantic import BaseModel, Field, model_validator

from emstremo.conversation import MAX_MESSAGES, Elicited, Message, NotBlank, Request, Text, Turn
from emstremo.errors import EmstremoError
from emstremo.labels import AIMS, ELICITED, EMOTIONS, SAFETY, SEEKER_EMOTIONS, STRATEGIES

MAX_EXCHANGES = 5 * MAX_MESSAGES
DISTRIBUTIONS = {
    "strategy_policy": STRATEGIES,
    "seeker_emotion": SEEKER_EMOTIONS,
    "message_emotion": EMOTIONS,
    "system_emotion": EMOTIONS,
    "elicited_emotion": ELICITED,
}


class Exchange(BaseModel):
    """A message, a reply to it, and all that is needed to write that reply again."""

    parent: int | None  # the exchange before it; those that share one are versions of a turn
    post: NotBlank
    turn: Turn | None = None  # None until the first sentence, and after a stop that came before it
    aimed: Elicited | None = None  # in place of `turn`, for a reply taken from the Aim tab
    model: Text = ""
    seed: int = Field(default=0, ge=0, lt=2**32)
    situation: Text = ""
    seeker_emotion: str | None = None  # if the user set it
    system_emotion: str | None = None
    recent_danger: bool = False

    @property
    def answer(self) -> Turn | Elicited | None:
        return self.turn or self.aimed

    @model_validator(mode="after")
    def _can_be_drawn(self) -> Self:
        if self.turn and (self.turn.strategy not in (*STRATEGIES, SAFETY) or not self.turn.text.strip()):
            raise ValueError("a reply needs text and one of the eight strategies")
        if self.aimed and (self.turn or self.aimed.elicit not in (*AIMS, None) or not self.aimed.text.strip()):
            raise ValueError("an aimed reply needs text and one of the three aims, and takes the place of a turn")
        for name, labels in DISTRIBUTIONS.items():
            shares = getattr(self.answer, name, None)
            if shares is not None and not (
                set(shares) == set(labels) and min(shares.values()) >= 0 and abs(sum(shares.values()) - 1) < 0.02
            ):
                raise ValueError(f"{name} must give its {len(labels)} labels probabilities that sum to 1")
        return self


class Session(BaseModel):
    exchanges: list[Exchange] = Field(default=[], max_length=MAX_EXCHANGES)  # every version of every turn, oldest first
    tip: int | None = None  # the last exchange of the conversation shown
    help_shown: bool = False  # stays, even if the message that raised it is undone

    @model_validator(mode="after")
    def _is_a_tree(self) -> Self:
        links = [*(exchange.parent for exchange in self.exchanges), self.tip]
        if any(link is not None and not 0 <= link < index for index, link in enumerate(links)):
            raise ValueError("each parent, and the tip, must be the number of an earlier exchange")
        if self.exchanges and self.tip is None:
            raise ValueError("the tip is missing")
        return self

    def path_to(self, index: int | None) -> list[int]:
        path = []
        while index is not None:
            path.append(index)
            index = self.exchanges[index].parent
        return path[::-1]

    def path(self) -> list[int]:
        return self.path_to(self.tip)

    def answered(self) -> dict[int, Turn]:
        """The replies shown that the panels can explain, by exchange."""
        return {index: turn for index in self.path() if (turn := self.exchanges[index].turn)}

    def children(self) -> dict[int | None, list[int]]:
        found: dict[int | None, list[int]] = {}
        for index, exchange in enumerate(self.exchanges):
            found.setdefault(exchange.parent, []).append(index)
        return found

    def adding(self, exchange: Exchange) -> "Session":
        risk = exchange.answer is not None and exchange.answer.risk is not None
        if len(self.exchanges) == MAX_EXCHANGES:
            raise EmstremoError(
                f"This chat holds {MAX_EXCHANGES:,} replies, which is the limit. Export it and start anew."
            )
        if exchange.parent is not None and not 0 <= exchange.parent < len(self.exchanges):
            raise EmstremoError("That reply belongs to a turn that is no longer in the chat.")
        changes = {"exchanges": [*self.exchanges, exchange], "tip": len(self.exchanges)}
        return self.model_copy(update=changes | {"help_shown": self.help_shown or risk})

    def through(self, index: int) -> Self:
        """Shows that version of a turn, and the newest of what followed it."""
        children = self.children()
        while index in children:
            index = children[index][-1]
        return self.model_copy(update={"tip": index})

    def undone(self) -> "Session":
        """Without the last turn. A version of it that the conversation once went on from stays, and is shown."""
        if self.tip is None:
            return self
        children, parent = self.children(), self.exchanges[self.tip].parent
        gone = {index for index in children[parent] if index not in children}
        kept = [index for index in range(len(self.exchanges)) if index not in gone]
        moved: dict[int | None, int | None] = {None: None} | {old: new for new, old in enumerate(kept)}
        exchanges = [
            self.exchanges[old].model_copy(update={"parent": moved[self.exchanges[old].parent]}) for old in kept
        ]
        session = self.model_copy(update={"exchanges": exchanges, "tip": moved[parent]})
        others = session.children().get(moved[parent])
        return session.through(others[-1]) if others else session

    def request(self, exchange: Exchange, strategy: str | None) -> Request:
        messages = []
        for earlier in map(self.exchanges.__getitem__, self.path_to(exchange.parent)):
            messages.append(Message(role="user", content=earlier.post))
            if earlier.answer:
                messages.append(earlier.answer.as_message())
        controls = exchange.model_dump(include={"situation", "seed", "seeker_emotion", "system_emotion"})
        return Request(messages=[*messages, Message(role="user", content=exchange.post)], strategy=strategy, **controls)
