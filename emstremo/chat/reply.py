"""A turn on its way."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from emstremo.chat.scheduler import Job
from emstremo.chat.writer import Writer
from emstremo.conversation import Turn


@dataclass
class Reply:
    """Iterating gives the turn after each checked sentence; `close` gives up on the rest."""

    turn: Turn  # all but its text; whole, if the guard wrote it and there is no job
    job: Job | None = None
    writer: Writer | None = None
    finish: Callable[[Turn | None], Turn | None] = lambda turn: None  # given the last turn; may give one more

    def __iter__(self) -> Iterator[Turn]:
        turn = None
        try:
            for text in self.job or [self.turn.text]:
                yield (turn := self.turn.model_copy(update={"text": text}))
            if self.job and not self.job.cancelled and (turn := self.finish(turn)):
                yield turn
        finally:
            self.close()

    def whole(self) -> Turn:
        *_, turn = self
        return turn

    def close(self) -> None:
        if self.job:
            self.job.cancel()
