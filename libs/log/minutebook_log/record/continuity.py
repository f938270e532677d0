"""Notices that the record no longer has what this process saw in it, as after a restore or a repair."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from minutebook_events.envelope import hash_of
from minutebook_log.nats.stream import Stream
from minutebook_runtime.concurrency import cancel_tasks, repeat

logger = logging.getLogger(__name__)

_LOOK_AGAIN = 1.0


class ContinuityMonitor:
    """`breaks` counts the times that it has happened. Whatever was read under a lower count must be read again."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self.breaks = 0
        self._newest: tuple[int, str, str] | None = None
        self._listeners: list[Callable[[], Awaitable[None]]] = []
        self._reconnections = stream.bus.reconnections
        self._looking = asyncio.Lock()
        self._broken = asyncio.Event()
        self._watching: list[asyncio.Task[None]] = []

    def on_break(self, listener: Callable[[], Awaitable[None]]) -> None:
        self._listeners.append(listener)

    def saw(self, sequence: int, subject: str, hash: str) -> None:
        if self._newest is None or sequence > self._newest[0]:
            self._newest = sequence, subject, hash

    def watch(self) -> None:
        """A repair makes the stream anew with no reconnection, so the newest entry is also looked for now and then."""
        self._watching = self._watching or [asyncio.create_task(repeat(self._glance, _LOOK_AGAIN))]

    async def close(self) -> None:
        await cancel_tasks(*self._watching)

    async def assure(self) -> None:
        """Comes before any use of what is remembered. It costs a read only after a reconnection."""
        if self._reconnections != self._stream.bus.reconnections:
            await self._look()

    async def until_past(self, breaks: int) -> None:
        while self.breaks == breaks:
            await self._broken.wait()

    async def report_break(self) -> None:
        self.breaks, self._newest = self.breaks + 1, None
        self._broken.set()
        self._broken.clear()
        logger.warning("The record is not as this process last saw it, so all that it remembered is read again.")
        for listener in self._listeners:
            await listener()

    async def _glance(self) -> None:
        if self._stream.bus.connected_for:
            await self._look()

    async def _look(self) -> None:
        reconnections, breaks = self._stream.bus.reconnections, self.breaks
        is_there = self._newest is None or await self._is_there(*self._newest)
        async with self._looking:  # Nobody goes on while another is still telling the listeners.
            if not is_there and breaks == self.breaks:
                await self.report_break()
        self._reconnections = reconnections

    async def _is_there(self, sequence: int, subject: str, hash: str) -> bool:
        """A large entry's body is not fetched."""
        stored = await self._stream.at(sequence, whole=False)
        return stored is not None and stored.subject == subject and (not stored.data or hash_of(stored.data) == hash)
