"""A tab's conversation. The browser holds it and sends it with each action; the server keeps nothing."""

from typing import Literal, Self

from pydantic import BaseModel

from emstremo.conversation import Message, Request, Text, Turn


class Exchange(BaseModel):
    post: Text
    turn: Turn | None = None  # None until the first sentence, and after a stop that came before it
    ruled_out: dict[str, str] = {}


class Session(BaseModel):
    exchanges: list[Exchange] = []
    help_shown: bool = False  # stays, even if the message that raised it is undone

    def turns(self) -> list[Turn]:
        return [exchange.turn for exchange in self.exchanges if exchange.turn]

    def asking(self, post: str) -> Self:
        return self.model_copy(update={"exchanges": [*self.exchanges, Exchange(post=post)]})

    def without_last(self) -> Self:
        return self.model_copy(update={"exchanges": self.exchanges[:-1]})

    def answered(self, turn: Turn, ruled_out: dict[str, str]) -> Self:
        last = Exchange(post=self.exchanges[-1].post, turn=turn, ruled_out=ruled_out)
        return type(self)(exchanges=[*self.exchanges[:-1], last], help_shown=self.help_shown or turn.risk is not None)

    def request(self, situation: str, strategy: str | None) -> Request:
        messages = []
        for exchange in self.exchanges:
            messages.append(Message(role="user", content=exchange.post))
            if exchange.turn:
                messages.append(exchange.turn.as_message())
        return Request(messages=messages, situation=situation, strategy=strategy)


class Action(BaseModel):
    kind: Literal["send", "retry", "undo", "show"]
    session: Session = Session()
    text: Text = ""
    situation: Text = ""
    strategy: str | None = None
    model: str | None = None
