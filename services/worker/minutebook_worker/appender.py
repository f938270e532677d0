"""Stores an engine's output. One append is in flight; what arrives meanwhile merges into the next."""

import asyncio
from collections.abc import Iterable

from minutebook_events.progress import Progress
from minutebook_events.run import merged
from minutebook_log.deltas import RunLog


class Appender:
    def __init__(self, log: RunLog) -> None:
        self._log = log
        self._waiting: list[Progress] = []
        self._wake = asyncio.Event()
        self._ending = False

    def add(self, events: Iterable[Progress]) -> None:
        self._waiting += events
        self._wake.set()

    def end(self) -> None:
        self._ending = True
        self._wake.set()

    async def run(self) -> None:
        """Returns once everything before `end` is stored. Raises Conflict if this worker has been shut out."""
        while self._waiting or not self._ending:
            if self._waiting:
                batch, self._waiting = self._waiting, []
                await self._log.append(*merged(batch))
            else:
                self._wake.clear()
                await self._wake.wait()
