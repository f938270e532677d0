"""Stores a step's progress. One append is in flight; what arrives meanwhile merges into the next."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence

from minutebook_events.completion_run import merge_progress
from minutebook_events.errors import Refusal
from minutebook_events.progress import CompletionAccepted, Progress, PromptRead
from minutebook_log.live.deltas import StepLog
from minutebook_runtime.concurrency import wait_for_event

_LARGEST_MERGE = 64 * 1024  # Characters. Every reader holds a whole append in memory.
_GAP_PER_STEP, _LONGEST_GAP = 0.002, 0.2
_FIRST_OUTPUT_WAIT = 0.05


class ProgressAppender:
    """Batches appends: the more steps are `running`, the more each merges, so a hundred make 500 appends a second.

    A step's first output and its end never wait.
    """

    def __init__(self, log: StepLog, running: Callable[[], int] = lambda: 0) -> None:
        self._log, self._running = log, running
        self._waiting: deque[Sequence[Progress]] = deque()
        self._wake, self._hurry = asyncio.Event(), asyncio.Event()
        self._ending = False

    def add(self, events: Sequence[Progress]) -> None:
        if events and not self._ending:
            self._waiting.append(events)
            if isinstance(events[0], PromptRead):
                self._hurry.set()
        self._wake.set()

    def end(self, last: Sequence[Progress] = ()) -> None:
        self.add(last)
        self._ending = True
        self._hurry.set()

    async def run(self) -> None:
        """Returns once everything before `end` is stored. Raises AppendConflict if this worker has lost its claim."""
        clock, due = asyncio.get_running_loop().time, 0.0
        while self._waiting or not self._ending:
            if not self._waiting:
                self._wake.clear()
                await self._wake.wait()
                continue
            pause = _FIRST_OUTPUT_WAIT if isinstance(self._waiting[0][0], CompletionAccepted) else due - clock()
            if pause > 0 and not self._ending:
                await wait_for_event(self._hurry, pause)
            self._hurry.clear()
            events = self._take()
            due = 0 if self._waiting else clock() + min((self._running() - 1) * _GAP_PER_STEP, _LONGEST_GAP)
            await self._store(merge_progress(events))

    async def _store(self, events: list[Progress]) -> None:
        """Waits for room in a full store, since giving up would lose a reply that cannot be resumed."""
        while True:
            try:
                return await self._log.append(*events)
            except Refusal as refusal:
                if refusal.problem.code != "storage_full":
                    raise
            await asyncio.sleep(1)

    def _take(self) -> list[Progress]:
        events, size = list[Progress](), 0
        while self._waiting and size < _LARGEST_MERGE:
            batch = self._waiting.popleft()
            events += batch
            size += sum(map(_size_of, batch))
        return events


def _size_of(event: Progress) -> int:
    fields = vars(event)  # `getattr` is slow for a field that a pydantic model lacks.
    return len(fields.get("text", "")) + sum(map(len, fields.get("vectors", ()))) + 16
