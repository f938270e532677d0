"""Reads and appends the record's entries.

Other code goes through `Record`, except the live feeds and `minutebook_integrity`, which use the stream themselves.
"""

from collections.abc import AsyncGenerator
from datetime import datetime
from typing import Protocol
from weakref import WeakSet

from minutebook_events.audit.people import pseudonym
from minutebook_events.envelope import Entry
from minutebook_events.errors import Refusal
from minutebook_log.nats.messages import StoredMessage
from minutebook_log.nats.stream import Stream
from minutebook_log.record.codec import decode_entry
from minutebook_log.record.continuity import ContinuityMonitor
from minutebook_log.record.keys import KeyStore
from minutebook_runtime.concurrency import in_thread_if_large


class SubjectCache(Protocol):
    def forget(self, subject: str) -> None: ...

    def forget_all(self) -> None: ...


class Record:
    """The permanent, ordered entries of every subject, and the keys that decrypt them."""

    def __init__(self, stream: Stream, keys: KeyStore) -> None:
        self._stream, self.keys = stream, keys
        self.repositories: WeakSet[SubjectCache] = WeakSet()
        self.continuity = ContinuityMonitor(stream)
        self.continuity.on_break(self._forget_all)

    async def head(self, pattern: str | None = None) -> int:
        """The sequence of the newest entry, or of the newest whose subject matches. It is 0 if there is none."""
        return await self._stream.last_sequence(pattern)

    def read(self, subject: str, *, after: int = 0, was_there: bool = False) -> AsyncGenerator[list[StoredMessage]]:
        """Yields one subject's entries after the sequence `after`, in batches, up to the present.

        Set `was_there` if you have read the entry at `after`. This then raises Truncated if that entry is gone.
        """
        return self._stream.read(subject, after=after, was_there=was_there)

    def follow(self, pattern: str, *, after: int = 0) -> AsyncGenerator[list[StoredMessage]]:
        """Yields every matching entry, in order and without end. An empty batch means that none came for a while."""
        return self._stream.scan(pattern, after=after)

    async def append(self, subject: str, data: bytes, *, after: int) -> int:
        """Gives the entry's sequence. Raises AppendConflict unless `after` is the subject's head."""
        return await self._stream.append(subject, data, after=after)

    # Narrower reads, which fetch one entry at a time.

    async def first(self, subject: str) -> StoredMessage | None:
        return await self._stream.first(subject)

    async def last(self, subject: str) -> StoredMessage | None:
        return await self._stream.last(subject)

    async def at(self, sequence: int) -> StoredMessage | None:
        return await self._stream.at(sequence)

    async def previous(self, stored: StoredMessage) -> StoredMessage | None:
        """The entry before this one in its subject."""
        return await self.at(stored.after) if stored.after else None

    async def subject_at(self, sequence: int) -> str | None:
        """The subject of the entry at this sequence. Cheaper than `at`, since a large body is not fetched."""
        stored = await self._stream.at(sequence, whole=False)
        return stored.subject if stored else None

    async def time_of_next(self, after: int) -> datetime | None:
        """When the first entry past this sequence was stored."""
        stored_at = await self._stream.time_of(after + 1)
        if stored_at is None and (after_a_gap := await self._stream.first(">", after=after)):
            return await self._stream.time_of(after_a_gap.sequence)
        return stored_at

    @property
    def refusal(self) -> Refusal | None:
        """The error that an append would raise while the record is damaged, or None."""
        return self._stream.refusal

    async def size(self) -> int:
        """The record's size in bytes."""
        return await self._stream.size()

    def forget(self, subject: str) -> None:
        """Drops all that this process holds of an erased subject."""
        self.keys.forget(subject)
        for repository in self.repositories:
            repository.forget(subject)

    async def person_id(self, name: str) -> str:
        return pseudonym((await self.keys.system()).secret, name)

    async def entry(self, stored: StoredMessage) -> Entry:
        key = await self.keys.get(stored.subject)
        entry = await in_thread_if_large(len(stored.data), decode_entry, stored.subject, stored.data, key)
        self.continuity.saw(stored.sequence, stored.subject, entry.hash)
        return entry

    async def _forget_all(self) -> None:
        self.keys.forget_all()
        for repository in self.repositories:
            repository.forget_all()
