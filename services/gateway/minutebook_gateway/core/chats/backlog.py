"""Tracks whose entries are not yet projected, so that one owner's huge chat or import delays nobody else."""

import asyncio

from cachetools import LRUCache, TTLCache

from minutebook_events.envelope import Unreadable
from minutebook_log.record.codec import decode_entry
from minutebook_log.record.record import Record
from minutebook_runtime.concurrency import in_thread_if_large

_MOST_ENTRIES_SCANNED = 2000
_REMEMBERED_FOR = 30  # Not for ever, since a repaired log may use a sequence again.


class ProjectionBacklog:
    def __init__(self, record: Record) -> None:
        self._record = record
        self._subjects: TTLCache[int, str] = TTLCache(2 * _MOST_ENTRIES_SCANNED, _REMEMBERED_FOR)
        self._owners: LRUCache[str, str] = LRUCache(2 * _MOST_ENTRIES_SCANNED)
        self._lock = asyncio.Lock()

    async def last_of(self, owner: str, *, after: int, until: int) -> int:
        """The last of these entries that may be about one of the owner's chats, or else `after`."""
        if until - after > _MOST_ENTRIES_SCANNED:
            return until
        async with self._lock:
            for sequence in range(until, after, -1):
                subject = await self._subject_at(sequence)
                if subject is None or (subject.startswith("chat.") and await self._owner_of(subject) in (owner, None)):
                    return sequence
        return after

    async def _subject_at(self, sequence: int) -> str | None:
        subject = self._subjects.get(sequence)
        if subject is None and (subject := await self._record.subject_at(sequence)):
            self._subjects[sequence] = subject
        return subject

    async def _owner_of(self, subject: str) -> str | None:
        if subject not in self._owners and (first := await self._record.first(subject)):
            created = (await in_thread_if_large(len(first.data), decode_entry, subject, first.data, None)).events[0]
            if isinstance(created, Unreadable) and created.name == "ChatCreated":
                self._owners[subject] = created.clear["owner"]
        return self._owners.get(subject)
