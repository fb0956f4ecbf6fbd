"""Which text each row of the cache holds, so that a conversation goes on from what is already read of it."""

from collections.abc import Collection, Sequence

from emstremo.runtime.base import Runtime
from emstremo.runtime.cache import SHORTEST_ROW

Content = list[tuple[int, int]]  # (token, kind)


def shared_length(first: Sequence[object], second: Sequence[object]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))


class Rows:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self.cache = runtime, runtime.new_cache(SHORTEST_ROW)
        self.contents: dict[int, Content] = {row: [] for row in range(self.cache.rows)}  # the least recent first

    def take(self, history: Content, busy: Collection[int]) -> int:
        """A free row, filled with as much of `history` as any row has."""
        shared = {row: shared_length(content, history) for row, content in self.contents.items()}
        source = max(shared, key=lambda row: (shared[row], row not in busy))
        # Someone else's conversation is worth keeping, so a row is reused only if most of it stays.
        reusable = source not in busy and 2 * shared[source] >= len(self.contents[source])
        row = source if reusable else next(row for row in self.contents if row not in busy)
        self.cache.copy_row(row, self.cache, source, shared[source])
        del self.contents[row]
        self.contents[row] = history[: shared[source]]
        return row

    def resize(self, length: int) -> None:
        """Keeps the most recent row. None may be busy."""
        old, (source, content) = self.cache, list(self.contents.items())[-1]
        self.cache = self._runtime.new_cache(length)
        self.cache.copy_row(0, old, source, min(length, len(content)))
        self.contents = {row: [] for row in range(1, self.cache.rows)} | {0: content[:length]}

    def forget(self) -> None:
        """After a failure. A NaN that it left would spoil its row, since masking does not hide one."""
        self.contents = {row: [] for row in self.contents}
        self.cache = self._runtime.new_cache(self.cache.length)
