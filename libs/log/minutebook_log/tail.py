"""Follows one subject live. The server's repeats are a shortcut; any gap in them is filled from the stream."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress

import nats.errors
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription

from minutebook_log.layout import live_subject
from minutebook_log.stream import AFTER, OBJECT, Stored, Stream

_BUFFER_BYTES = 64 * 1024


class Tail:
    _subscription: Subscription

    def __init__(self, stream: Stream, subject: str, after: int, wake: asyncio.Event) -> None:
        self._stream, self._subject, self._position, self._wake = stream, subject, after, wake
        self._live: list[Msg] = []
        self._live_bytes = 0
        self._behind = True
        self._backlog: AsyncGenerator[list[Stored]] | None = None

    @classmethod
    async def open(cls, stream: Stream, subject: str, *, after: int, wake: asyncio.Event) -> "Tail":
        """`wake` is set whenever there may be something to take."""
        tail = cls(stream, subject, after, wake)
        tail._subscription = await stream.bus.client.subscribe(live_subject(stream.name, subject), cb=tail._on_repeat)
        return tail

    async def close(self) -> None:
        with suppress(nats.errors.Error):
            await self._subscription.unsubscribe()
        if self._backlog:
            await self._backlog.aclose()

    def doubt(self) -> None:
        """Makes the next take ask the stream. Nothing else shows that the very last repeat was lost."""
        self._behind = True

    async def take(self) -> list[Stored]:
        """The next messages, without waiting for new ones."""
        while True:
            batch = await self._take_backlog() if self._backlog else self._take_live()
            if batch or not (self._behind or self._backlog or self._live):
                return batch
            if self._behind and not self._backlog:
                self._behind = False
                self._backlog = self._stream.read(self._subject, after=self._position)

    async def _take_backlog(self) -> list[Stored]:
        assert self._backlog is not None
        try:
            batch = await anext(self._backlog)
        except StopAsyncIteration:
            self._backlog = None
            return []
        except Exception:
            self._backlog, self._behind = None, True
            raise
        self._position = batch[-1].sequence if batch else self._position
        return batch

    def _take_live(self) -> list[Stored]:
        messages, self._live, self._live_bytes = self._live, [], 0
        batch = []
        for message in messages:
            headers = message.headers or {}
            sequence, after = int(headers["Nats-Sequence"]), int(headers.get(AFTER, 0))
            if sequence <= self._position:
                continue
            if after > self._position or OBJECT in headers:
                self._behind = True
                break
            batch.append(Stored(self._subject, sequence, after, message.data))
            self._position = sequence
        return batch

    async def _on_repeat(self, message: Msg) -> None:
        # A slow reader costs this buffer and no more: it reads what it missed from the stream.
        if self._live_bytes < _BUFFER_BYTES:
            self._live.append(message)
            self._live_bytes += len(message.data) + 512
        else:
            self._behind = True
        self._wake.set()
