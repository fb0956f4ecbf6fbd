"""A turn on its way."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Generic

from emstremo.chat.scheduler import Job
from emstremo.chat.writer import Writer
from emstremo.conversation import Answer


@dataclass
class Reply(Generic[Answer]):
    """Iterating gives the turn after each checked sentence; `close` gives up on the rest."""

    saying: Callable[[str], Answer]
    scripted: str = ""  # the guard's words, if it wrote the reply and there is no job
    job: Job | None = None
    writer: Writer | None = None
    finish: Callable[[Answer | None], Answer | None] = lambda turn: None  # given the last turn; may give one more

    def __iter__(self) -> Iterator[Answer]:
        turn = None
        try:
            for text in self.job or [self.scripted]:
                yield (turn := self.saying(text))
            if self.job and not self.job.cancelled and (turn := self.finish(turn)):
                yield turn
        finally:
            self.close()

    def whole(self) -> Answer:
        *_, turn = self
        return turn

    def close(self) -> None:
        if self.job:
            self.job.cancel()
