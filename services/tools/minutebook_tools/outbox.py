"""Queues a call's output for the log. Output stays in order even when some of it waits for a hook."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from minutebook_events.progress import Progress
from minutebook_log.consumer.appender import ProgressAppender


class Outbox:
    def __init__(self, appender: ProgressAppender, applied: Callable[[Progress], Awaitable[Progress | None]]) -> None:
        self._appender, self._applied = appender, applied
        self._queue: asyncio.Queue[tuple[Sequence[Progress], bool]] = asyncio.Queue()

    def add(self, events: Sequence[Progress]) -> None:
        self._queue.put_nowait((events, False))

    def end(self, events: Sequence[Progress]) -> None:
        self._queue.put_nowait((events, True))

    async def run(self) -> None:
        while True:
            events, are_last = await self._queue.get()
            if are_last:
                return self._appender.end(events)
            if kept := [applied for event in events if (applied := await self._applied(event))]:
                self._appender.add(kept)
