"""One JetStream stream: conditional appends, and reads that the stream's leader answers."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from datetime import datetime
from secrets import token_hex
from typing import Any, NamedTuple

from nats.aio.msg import Msg
from nats.js.api import AckPolicy, ConsumerConfig, DeliverPolicy, Header
from nats.js.errors import APIError, NotFoundError

from minutebook_log.bodies import Bodies
from minutebook_log.bus import Bus
from minutebook_log.layout import stored_subject, stream_name
from minutebook_log.pull import Puller, PullFailed

AFTER = "After"
OBJECT = "Object"
_WRONG_LAST_SEQUENCE = {10071, 10164}
_NO_MESSAGE = 10037
_WALK_BACK = 8
_BATCH = 512
_BATCH_BYTES = 256 * 1024


class Conflict(Exception):
    """Someone else appended first."""


class Stored(NamedTuple):
    """`after` is the sequence of the subject's message before this one, or 0."""

    subject: str
    sequence: int
    after: int
    data: bytes


class Stream:
    def __init__(self, bus: Bus, name: str) -> None:
        self.bus, self.name = bus, name
        self._stream, self._prefix = stream_name(name), stored_subject(name, "")
        self._bodies = Bodies(bus)

    async def append(self, subject: str, data: bytes, *, after: int) -> int:
        """Stores `data` only if the subject's last sequence is `after`. Gives its sequence, or raises Conflict."""
        headers = {Header.EXPECTED_LAST_SUBJECT_SEQUENCE.value: str(after), AFTER: str(after)}
        payload, attempts = data, 0
        if self._bodies.too_large(data):
            payload, headers[OBJECT] = b"", await self._bodies.put(subject, data)

        async def publish() -> int:
            nonlocal attempts
            attempts += 1
            return (await self.bus.js.publish(self._prefix + subject, payload, headers=headers)).seq

        try:
            return await self.bus.call(publish)
        except APIError as error:
            if error.err_code not in _WRONG_LAST_SEQUENCE:
                raise
        # An earlier attempt may have been stored, and only its answer lost.
        if attempts > 1 and (stored := await self.first(subject, after=after)) and stored.data == data:
            return stored.sequence
        raise Conflict

    async def last(self, subject: str) -> Stored | None:
        return await self._get(subject=self._prefix + subject)

    async def first(self, subject: str, *, after: int = 0) -> Stored | None:
        return await self._get(subject=self._prefix + subject, seq=after + 1, next=True)

    async def at(self, sequence: int) -> Stored | None:
        return await self._get(seq=sequence)

    async def time_of(self, sequence: int) -> datetime | None:
        """When the server stored the message, if it still has it."""
        try:
            return (await self.bus.call(lambda: self.bus.js.get_msg(self._stream, seq=sequence))).time
        except NotFoundError:
            return None

    async def last_sequence(self, subject: str | None = None) -> int:
        if subject is None:
            return (await self.bus.call(lambda: self.bus.js.stream_info(self._stream))).state.last_seq
        last = await self._get(subject=self._prefix + subject, whole=False)
        return last.sequence if last else 0

    async def size(self) -> int:
        return (await self.bus.call(lambda: self.bus.js.stream_info(self._stream))).state.bytes

    async def subjects(self, pattern: str) -> list[str]:
        info = await self.bus.call(lambda: self.bus.js.stream_info(self._stream, self._prefix + pattern))
        return [subject.removeprefix(self._prefix) for subject in info.state.subjects or ()]

    async def delete(self, sequence: int) -> None:
        request = b'{"seq":%d,"no_erase":true}' % sequence
        await self.bus.call(lambda: self.bus.client.request(f"$JS.API.STREAM.MSG.DELETE.{self._stream}", request, 2))

    async def read(self, subject: str, *, after: int = 0) -> AsyncGenerator[list[Stored]]:
        """One subject, up to the present. A short way is walked backwards, which is quicker than a consumer."""
        last = await self._get(subject=self._prefix + subject, newer_than=after)
        if last is None:
            return
        newest = [last]
        while newest[-1].after > after and len(newest) < _WALK_BACK and _size(newest) < _BATCH_BYTES:
            if (earlier := await self.at(newest[-1].after)) is None:
                break  # The rest has aged out.
            newest.append(earlier)
        if (end := newest[-1].after) > after and await self._get(seq=end, whole=False):
            async with aclosing(self.scan(subject, after=after)) as batches:
                async for batch in batches:
                    yield [stored for stored in batch if stored.sequence <= end]
                    if batch[-1].sequence >= end if batch else not await self._get(seq=end, whole=False):
                        break
        yield newest[::-1]

    async def scan(self, pattern: str, *, after: int = 0) -> AsyncGenerator[list[Stored]]:
        """Every matching message, in order and without end. An empty batch means a quiet moment."""
        while True:
            with suppress(PullFailed):
                async with self._reader(pattern, after) as puller:
                    delivered = 0
                    while True:
                        messages = await puller.available(_BATCH) or await puller.next()
                        _check_none_lost(messages, delivered)
                        delivered += len(messages)
                        async for batch in self._batches(messages):
                            after = batch[-1].sequence if batch else after
                            yield batch
            await asyncio.sleep(0.05)

    async def _whole(self, subject: str, sequence: int, headers: Mapping[str, str] | None, data: bytes) -> Stored:
        headers = headers or {}
        if name := headers.get(OBJECT):
            data = await self._bodies.get(name)
        return Stored(subject.removeprefix(self._prefix), sequence, int(headers.get(AFTER, 0)), data)

    async def _get(self, *, whole: bool = True, newer_than: int = 0, **which: Any) -> Stored | None:
        try:
            message = await self.bus.call(lambda: self.bus.js.get_msg(self._stream, **which))
        except NotFoundError as error:
            if error.err_code != _NO_MESSAGE:
                raise
            return None
        if (sequence := message.seq or 0) <= newer_than:
            return None
        return await self._whole(message.subject or "", sequence, message.headers if whole else {}, message.data or b"")

    async def _batches(self, messages: list[Msg]) -> AsyncIterator[list[Stored]]:
        batch, size = list[Stored](), 0
        for message in messages:
            if size > _BATCH_BYTES:
                yield batch
                batch, size = [], 0
            batch.append(await self._whole(message.subject, _sequences(message)[0], message.headers, message.data))
            size += len(batch[-1].data)
        yield batch

    @asynccontextmanager
    async def _reader(self, pattern: str, after: int) -> AsyncIterator[Puller]:
        async def create() -> str:
            config = ConsumerConfig(
                name=token_hex(8),
                filter_subject=self._prefix + pattern,
                deliver_policy=DeliverPolicy.BY_START_SEQUENCE,
                opt_start_seq=after + 1,
                ack_policy=AckPolicy.NONE,
                inactive_threshold=30,
                mem_storage=True,
                num_replicas=1,
            )
            return (await self.bus.js.add_consumer(self._stream, config)).name

        name = await self.bus.call(create)
        try:
            async with Puller.open(self.bus, self._stream, name) as puller:
                yield puller
        finally:
            if self.bus.client.is_connected:
                delete = f"$JS.API.CONSUMER.DELETE.{self._stream}.{name}"
                await self.bus.client.publish(delete, reply=self.bus.client.new_inbox())


def _size(messages: list[Stored]) -> int:
    return sum(len(stored.data) for stored in messages)


def _sequences(message: Msg) -> tuple[int, int]:
    """In the stream and in the consumer."""
    sequence = message.metadata.sequence
    return sequence.stream, sequence.consumer


def _check_none_lost(messages: list[Msg], delivered: int) -> None:
    if messages and _sequences(messages[-1])[1] != delivered + len(messages):
        raise PullFailed
