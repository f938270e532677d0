"""The parsed messages and tools of recent requests, by a digest of their JSON."""

import asyncio
from typing import Any, TypeAlias

ParsedItem: TypeAlias = tuple[Any, ...]
"""Each form that a door parses an item into."""

_AGE_EVERY = 300.0
_GENERATION_BYTES = 64 * 2**20
_LARGEST = _GENERATION_BYTES // 4


class RecentItems:
    """Has two generations, which costs less for each item than an LRU cache. Threads may share it."""

    def __init__(self) -> None:
        self.clear()

    def clear(self, *_: object) -> None:
        self._young: dict[bytes, tuple[ParsedItem, int]] = {}
        self._old: dict[bytes, tuple[ParsedItem, int]] = {}
        self._size = 0

    def get(self, digest: bytes) -> ParsedItem | None:
        if (found := self._young.get(digest)) is None and (found := self._old.pop(digest, None)):
            self.put(digest, *found)
        return found[0] if found else None

    def put(self, digest: bytes, item: ParsedItem, size: int) -> None:
        if size <= _LARGEST:
            if self._size + size > _GENERATION_BYTES:
                self.age()
            self._young[digest] = item, size
            self._size += size

    def age(self) -> None:
        """Drops what nobody has sent since the last call."""
        self._young, self._old, self._size = {}, self._young, 0

    async def keep_aging(self) -> None:
        while True:
            await asyncio.sleep(_AGE_EVERY)
            self.age()
