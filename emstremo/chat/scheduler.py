"""Writes all the replies that are wanted of one model, together: each pass of the network advances every one."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from queue import SimpleQueue
from threading import Lock, Thread, main_thread

import torch
from torch import Tensor

from emstremo.chat.rows import Content, Rows, shared_length
from emstremo.chat.writer import Steps
from emstremo.model.inputs import Kind, Nodes, Output
from emstremo.runtime.base import Runtime, Stretch
from emstremo.runtime.cache import MOST_NEW_TOKENS, MOST_ROWS, row_length
from emstremo.weights import one_at_a_time

CHEAP_TOKENS = 3  # a pass waits on memory, so this many cost little more than one

Draft = Callable[[Sequence[int], int], list[int]]  # (tokens written, how many more are wanted) -> a guess at them


@dataclass(eq=False)
class Job:
    """One reply. Without `steps`, a history to read ahead while nothing else is wanted."""

    history: Content
    nodes: Nodes
    opening: Tensor | None = None  # (P, width)
    memory: Tensor | None = None
    steps: Steps | None = None
    most_tokens: int = 0
    draft: Draft = lambda written, count: []

    written: list[int] = field(default_factory=list)
    cancelled: bool = False
    shown: SimpleQueue[str | Exception | None] = field(default_factory=SimpleQueue)

    def __iter__(self) -> Iterator[str]:
        """The reply so far, after each sentence."""
        while (text := self.shown.get()) is not None:
            if isinstance(text, Exception):
                raise text
            yield text

    def cancel(self) -> None:
        self.cancelled = True
        self.shown.put(None)

    def content(self, tokens: Sequence[int]) -> Content:
        opening = [] if self.opening is None else [(0, Kind.PREFIX.value)] * len(self.opening)
        return [*self.history, *opening, *((token, Kind.REPLY.value) for token in tokens)]

    def prompt_length(self) -> int:
        return len(self.history) if self.memory is None else self.memory.shape[-2]

    def row_length(self) -> int:
        return row_length(max(len(self.content([])) + self.most_tokens, self.prompt_length()))


class Scheduler:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._rows = runtime, Rows(runtime)
        self._waiting: deque[Job] = deque()
        self._ahead: Job | None = None
        self._active: dict[int, Job] = {}  # by row
        self._working, self._submitting = False, Lock()

    def submit(self, jobs: Sequence[Job]) -> None:
        with self._submitting:
            self._waiting.extend([job for job in jobs if job.steps])
            self._ahead = next((job for job in jobs if not job.steps), self._ahead)
            if not self._working:
                Thread(target=self._work, daemon=False).start()
                self._working = True

    def place_of(self, job: Job) -> int:
        """0 once it is being written; until then, its place among those that wait."""
        waiting = [each for each in self._waiting.copy() if not each.cancelled]
        return waiting.index(job) + 1 if job in waiting else 0

    def _has_work(self) -> bool:
        with self._submitting:
            reading_ahead_is_useful = not self._waiting and main_thread().is_alive()
            self._active = {
                row: job
                for row, job in self._active.items()
                if not job.cancelled and (job.steps or reading_ahead_is_useful)
            }
            if self._ahead and reading_ahead_is_useful and not self._active:
                self._waiting.append(self._ahead)
                self._ahead = None
            self._working = bool(self._waiting or self._active)
            return self._working

    @torch.inference_mode()
    def _work(self) -> None:
        while self._has_work():
            with one_at_a_time(self._runtime.network.device):
                try:
                    self._admit()
                    if self._active:
                        self._advance()
                except Exception as error:  # such as a GPU out of memory
                    for job in [*self._active.values()] or [self._waiting.popleft()]:
                        job.shown.put(error)
                    self._active = {}
                    with suppress(Exception):  # the next reply will meet it, and report it
                        self._rows.forget()

    def _admit(self) -> None:
        # One history is read at a time: the next may share it.
        while self._waiting and all(
            len(self._rows.contents[row]) >= len(job.history) for row, job in self._active.items()
        ):
            job, cache = self._waiting[0], self._rows.cache
            if job.cancelled:
                self._waiting.popleft()
                continue
            length = max(each.row_length() for each in islice(self._waiting.copy(), MOST_ROWS))
            if job.row_length() > cache.length or (length < cache.length and len(self._waiting) > cache.rows):
                if self._active:
                    return
                self._rows.resize(length)
            elif len(self._active) == cache.rows:
                return
            row = self._rows.take(job.history, self._active)
            if job.memory is not None:
                self._rows.cache.remember(row, job.memory)
            self._active[row] = self._waiting.popleft()
            if not job.steps:
                return
            self._resume(row, None)

    def _advance(self) -> None:
        jobs, contents = sorted(self._active.items()), self._rows.contents
        stretches, drafts = [], []
        for row, job in jobs:
            known = job.content(job.written)
            draft = job.draft(job.written, max(0, CHEAP_TOKENS // len(jobs) - 1))
            start = shared_length(contents[row], known[:-1])
            contents[row] = job.content([*job.written, *draft])[: start + MOST_NEW_TOKENS]
            wanted = max(0, len(contents[row]) - len(known) + 1)
            stretches.append(self._stretch(job, row, start, wanted))
            drafts.append(draft)
        for (row, job), draft, outputs in zip(
            jobs, drafts, self._runtime.run(self._rows.cache, stretches), strict=True
        ):
            before = job.written
            for number, output in enumerate(outputs):
                if row in self._active and job.written == [*before, *draft[:number]]:
                    self._resume(row, output)

    def _stretch(self, job: Job, row: int, start: int, wanted: int) -> Stretch:
        tokens, kinds = zip(*self._rows.contents[row][start:], strict=True)
        network = self._runtime.network
        words = network.embed(torch.tensor(tokens, device=network.device))
        for at, kind in enumerate(kinds):
            if kind == Kind.PREFIX and job.opening is not None:
                words[at] = job.opening[start + at - len(job.history)]
        return Stretch(row, start, words, kinds, job.nodes, wanted)

    def _resume(self, row: int, output: Output | None) -> None:
        """Runs the writer until it needs another output, or ends."""
        job = self._active[row]
        try:
            if job.steps:
                step = job.steps.send(output)
                while isinstance(step, str):
                    job.shown.put(step)
                    step = next(job.steps)
                job.written = step
                return
        except StopIteration:
            job.shown.put(None)
        del self._active[row]
