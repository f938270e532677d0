"""One JetStream stream: conditional appends, and reads that the stream's leader answers."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing, suppress
from datetime import datetime
from functools import partial
from typing import Any, TypeVar

from nats.js.api import StreamState
from nats.js.errors import APIError, BadObjectMetaError, DigestMismatchError, NotFoundError

from minutebook_events.errors import Refusal
from minutebook_log.nats.bus import Bus
from minutebook_log.nats.fast_path import NatsMessage, header
from minutebook_log.nats.jetstream_api import get_message, sequences_of, store_message
from minutebook_log.nats.layout import stored_subject, stream_name
from minutebook_log.nats.messages import AFTER, OBJECT, AppendConflict, ReadFallback, StoredMessage
from minutebook_log.nats.object_store import ObjectStore
from minutebook_log.nats.puller import PullFailed, sequence_of
from minutebook_log.nats.reader import StreamReader

_T = TypeVar("_T")
_WRONG_LAST_SEQUENCE = {10071, 10164}
_NO_STREAM = 10059
_WALK_BACK = 8
_QUIET = 0.5
_BATCH_BYTES = 256 * 1024


def expecting(last: int, *, once: str = "") -> str:
    """Headers that make NATS refuse a message unless its subject ends at `last`, or if it lately took that `once`."""
    return f"Nats-Expected-Last-Subject-Sequence: {last}\r\n" + (once and f"Nats-Msg-Id: {once}\r\n")


class Stream:
    def __init__(self, bus: Bus, name: str) -> None:
        self.bus, self.name = bus, name
        self._stream, self._prefix = stream_name(name), stored_subject(name, "")
        self._bodies = ObjectStore(bus)
        self.fallback: ReadFallback | None = None

    @property
    def _active_fallback(self) -> ReadFallback | None:
        return self.fallback if self.fallback and self.fallback.refusal else None

    @property
    def refusal(self) -> Refusal | None:
        """The error that an append would raise while the stream is damaged, or None."""
        return copy.refusal if (copy := self._active_fallback) else None

    async def append(
        self, subject: str, data: bytes, *, after: int, condition: Callable[[], Awaitable[str]] | None = None
    ) -> int:
        """Stores `data` if the subject's last sequence is `after`. Returns the new sequence, or raises AppendConflict.

        On a stream that is trimmed, `condition` is asked just before each attempt for the headers that say so.
        """
        if refusal := self.refusal:
            raise refusal
        headers = f"{AFTER}: {after}\r\n"
        payload, attempts = data, 0
        if self._bodies.too_large(data):
            payload, headers = b"", f"{headers}{OBJECT}: {await self._bodies.put(subject, data)}\r\n"

        async def publish() -> int:
            nonlocal attempts
            attempts += 1
            expected = await condition() if condition else expecting(after)
            return await store_message(self.bus, self._prefix + subject, payload, expected + headers)

        try:
            with suppress(AppendConflict):
                return await self.bus.with_retries(publish)
        except APIError as error:
            if error.err_code not in _WRONG_LAST_SEQUENCE:
                raise
        # An earlier attempt may have been stored, and only its answer lost.
        if attempts > 1 and (stored := await self.first(subject, after=after)) and stored.data == data:
            return stored.sequence
        raise AppendConflict

    async def last(self, subject: str, *, whole: bool = True, known: int = 0) -> StoredMessage | None:
        """A large body is fetched only with `whole`, and if the sequence is past `known`."""
        if copy := self._active_fallback:
            return await copy.last(subject)
        return await self._get(last_by_subj=self._prefix + subject, whole=whole, known=known)

    async def first(self, subject: str, *, after: int = 0) -> StoredMessage | None:
        if copy := self._active_fallback:
            return next(iter(await copy.following(subject, after, 1)), None)
        return await self._get(next_by_subj=self._prefix + subject, seq=after + 1)

    async def at(self, sequence: int, *, whole: bool = True) -> StoredMessage | None:
        if self._active_fallback:
            found = await self.first(">", after=sequence - 1)
            return found if found and found.sequence == sequence else None
        return await self._get(seq=sequence, whole=whole)

    async def time_of(self, sequence: int) -> datetime | None:
        """When the server stored the message, if it still has it."""
        try:
            return (await self.bus.with_retries(lambda: self.bus.js.get_msg(self._stream, seq=sequence))).time
        except NotFoundError:
            return None

    async def last_sequence(self, subject: str | None = None) -> int:
        if subject is None and not self._active_fallback:
            return (await self._call(partial(sequences_of, self.bus, self._stream)))[1]
        last = await self.last(subject or ">", whole=False)
        return last.sequence if last else 0

    async def trimmed(self) -> int:
        """The last sequence before those that can be read here, or 0. A fallback has them all."""
        if self._active_fallback:
            return 0
        return max((await self._call(partial(sequences_of, self.bus, self._stream)))[0] - 1, 0)

    async def size(self) -> int:
        return (await self._state()).bytes

    async def subjects(self, pattern: str) -> list[str]:
        return [subject.removeprefix(self._prefix) for subject in (await self._state(pattern)).subjects or ()]

    async def delete(self, sequence: int) -> None:
        request = b'{"seq":%d,"no_erase":true}' % sequence
        await self.bus.with_retries(
            lambda: self.bus.fast_path.request(f"$JS.API.STREAM.MSG.DELETE.{self._stream}", request)
        )

    async def read(self, subject: str, *, after: int = 0) -> AsyncGenerator[list[StoredMessage]]:
        """Reads one subject up to the present."""
        if last := await self.last(subject, known=after):
            async with aclosing(self.read_up_to(last, after=after)) as batches:
                async for batch in batches:
                    yield batch

    async def read_up_to(self, last: StoredMessage, *, after: int) -> AsyncGenerator[list[StoredMessage]]:
        """Reads what the stream has of a subject. A few messages are fetched backwards, quicker than by a consumer."""
        if last.sequence <= after:
            return
        newest = [last]
        while newest[-1].after > after and len(newest) < _WALK_BACK and _size(newest) < _BATCH_BYTES:
            if (earlier := await self.at(newest[-1].after)) is None:
                break  # The rest has aged out.
            newest.append(earlier)
        if (end := newest[-1].after) > after and await self.at(end, whole=False):
            async with aclosing(self.scan(last.subject, after=after)) as batches:
                async for batch in batches:
                    yield [stored for stored in batch if stored.sequence <= end]
                    if batch[-1].sequence >= end if batch else not await self.at(end, whole=False):
                        break
        yield newest[::-1]

    async def scan(self, pattern: str, *, after: int = 0) -> AsyncGenerator[list[StoredMessage]]:
        """Yields every matching message, in order and without end. An empty batch means that none came for a while."""
        while True:
            while copy := self._active_fallback:
                if not (batch := await copy.following(pattern, after, 512)):
                    await asyncio.sleep(_QUIET)
                after = batch[-1].sequence if batch else after
                yield batch
            with suppress(PullFailed):
                async with StreamReader.open(self.bus, self._stream, self._prefix + pattern, after) as reader:
                    while not self._active_fallback:
                        async for batch in self._batches(await reader.available() or await reader.next()):
                            after = batch[-1].sequence if batch else after
                            yield batch
            await asyncio.sleep(0.05)

    async def _state(self, pattern: str | None = None) -> StreamState:
        subjects = pattern and self._prefix + pattern
        return (await self._call(lambda: self.bus.js.stream_info(self._stream, subjects))).state

    async def _call(self, operation: Callable[[], Awaitable[_T]]) -> _T:
        async def attempt() -> _T:
            try:
                return await operation()
            except NotFoundError as error:
                if error.err_code == _NO_STREAM:
                    raise TimeoutError from None  # A repair is recreating the stream.
                raise

        return await self.bus.read(attempt)

    async def _with_body(self, subject: str, sequence: int, head: bytes, data: bytes) -> StoredMessage | None:
        """Gives None if the message was trimmed, with its body, a moment after it was read."""
        subject = subject.removeprefix(self._prefix)
        try:
            data = await self._bodies.get(name) if (name := header(head, OBJECT)) else data
            return StoredMessage(subject, sequence, int(header(head, AFTER) or 0), data)
        except (NotFoundError, BadObjectMetaError, DigestMismatchError, ValueError):
            if sequence <= await self.trimmed():
                return None
            raise Refusal("internal_error", f"The log of {subject} is damaged: a message is not whole.") from None

    async def _get(self, *, whole: bool = True, known: int = 0, **which: Any) -> StoredMessage | None:
        """Fetches one message. A large body is not fetched if the sequence is at most `known`."""
        message = await self._call(partial(get_message, self.bus, self._stream, which))
        if message is None:
            return None
        whole = whole and message.sequence > known
        return await self._with_body(message.subject, message.sequence, message.head if whole else b"", message.data)

    async def _batches(self, messages: list[NatsMessage]) -> AsyncIterator[list[StoredMessage]]:
        batch, size = list[StoredMessage](), 0
        for message in messages:
            if size > _BATCH_BYTES:
                yield batch
                batch, size = [], 0
            if stored := await self._with_body(message.subject, sequence_of(message), message.head, message.data):
                batch.append(stored)
                size += len(stored.data)
        yield batch


def _size(messages: list[StoredMessage]) -> int:
    return sum(len(stored.data) for stored in messages)
