"""The bounded queue in front of the models, and the way from the server's event loop to their threads."""

from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from anyio import CapacityLimiter, current_time, sleep, to_thread

from emstremo.chat.reply import Reply
from emstremo.chat.supporter import Emstremo
from emstremo.conversation import Answer, Request
from emstremo.errors import EmstremoError
from emstremo.safety.guard import Verdict

QUEUE_SIZE = 64
POLL_SECONDS, PATIENCE_SECONDS = 0.02, 0.2

Result = TypeVar("Result")


class Busy(EmstremoError):
    pass


@dataclass
class Queue:
    size: int = QUEUE_SIZE
    taken: int = 0
    # More threads would only fight for the cores. The guard has its own, so that it never waits behind a reply.
    _guarding: CapacityLimiter = field(default_factory=lambda: CapacityLimiter(2))
    _thinking: CapacityLimiter = field(default_factory=lambda: CapacityLimiter(1))
    _waiting: CapacityLimiter = field(default_factory=lambda: CapacityLimiter(2 * QUEUE_SIZE))

    @contextmanager
    def place(self) -> Iterator[None]:
        if self.taken >= self.size:
            raise Busy("Too many people are waiting just now. Please send it again in a moment.")
        self.taken += 1
        try:
            yield
        finally:
            self.taken -= 1

    async def guard(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return await to_thread.run_sync(function, *arguments, limiter=self._guarding)

    async def think(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return await to_thread.run_sync(function, *arguments, limiter=self._thinking)

    async def wait(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """For what mostly waits on another thread."""
        return await to_thread.run_sync(function, *arguments, limiter=self._waiting, abandon_on_cancel=True)

    @asynccontextmanager
    async def writing(
        self, supporter: Emstremo[Answer], requests: Sequence[Request], verdict: Verdict
    ) -> AsyncIterator[list[Reply[Answer]]]:
        """Replies to one conversation. Leaving the block frees the model of them."""
        if verdict.reply:
            yield [await self.guard(supporter.prepare, requests[0], verdict)]
            return
        with self.place():
            replies = await self.think(lambda: [supporter.prepare(request, verdict) for request in requests])
            supporter.start(replies)
            try:
                yield replies
            finally:
                for reply in replies:
                    reply.close()

    async def places(self, supporter: Emstremo, reply: Reply) -> AsyncIterator[int]:
        """Its place in the queue each time that changes, and then 0; nothing if it hardly waits."""
        shown, since = 0, current_time()
        while reply.job and (place := supporter.scheduler.place_of(reply.job)):
            if place != shown and current_time() - since > PATIENCE_SECONDS:
                yield (shown := place)
            await sleep(PATIENCE_SECONDS if shown else POLL_SECONDS)
        if shown:
            yield 0

    async def sentences(self, reply: Reply[Answer]) -> AsyncIterator[Answer]:
        turns = iter(reply)
        while turn := await self.wait(next, turns, None):
            yield turn
