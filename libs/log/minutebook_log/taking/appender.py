"""Stores a step's progress. One append is in flight; what arrives meanwhile merges into the next."""

import asyncio
from collections import deque
from collections.abc import Sequence

from minutebook_events.errors import Refusal
from minutebook_events.progress import Progress
from minutebook_events.run import merged
from minutebook_log.deltas import RunLog

_LARGEST_MERGE = 64 * 1024  # Characters. Every reader holds a whole append in memory.


class Appender:
    def __init__(self, log: RunLog) -> None:
        self._log = log
        self._waiting: deque[Sequence[Progress]] = deque()
        self._wake = asyncio.Event()
        self._ending = False

    def add(self, events: Sequence[Progress]) -> None:
        if events and not self._ending:
            self._waiting.append(events)
        self._wake.set()

    def end(self, last: Sequence[Progress] = ()) -> None:
        self.add(last)
        self._ending = True

    async def run(self) -> None:
        """Returns once everything before `end` is stored. Raises Conflict if this worker has been shut out."""
        while self._waiting or not self._ending:
            if self._waiting:
                await self._store(merged(self._take()))
            else:
                self._wake.clear()
                await self._wake.wait()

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
            size += sum(len(getattr(event, "text", "")) + 16 for event in batch)
        return events
