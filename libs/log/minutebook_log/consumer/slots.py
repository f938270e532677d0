"""A worker's slots: how many steps it is running, and whether one of them must run alone."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class Slots:
    def __init__(self) -> None:
        self.size = 0
        self.taken = 0
        self._exclusive_requests = 0
        self._exclusive = asyncio.Lock()
        self._changed = asyncio.Event()

    @property
    def free(self) -> int:
        return 0 if self._exclusive_requests else max(self.size - self.taken, 0)

    def take(self) -> bool:
        if has_room := self.free > 0:
            self.taken += 1
        return has_room

    def give_back(self) -> None:
        self.taken -= 1
        self._notify()

    async def wait_for_room(self) -> None:
        while not self.free:
            await self._changed.wait()

    @asynccontextmanager
    async def released(self) -> AsyncIterator[None]:
        """Frees the caller's slot during the block, and then waits to take one again."""
        self.give_back()
        try:
            yield
            await self.wait_for_room()
        finally:
            self.taken += 1

    @asynccontextmanager
    async def exclusively(self) -> AsyncIterator[None]:
        """Runs the block exclusively: stops taking new work, and waits until only the caller's slot is in use."""
        self._exclusive_requests += 1
        self._notify()
        try:
            async with self._exclusive:
                while self.taken > self._exclusive_requests:
                    await self._changed.wait()
                yield
        finally:
            self._exclusive_requests -= 1

    def _notify(self) -> None:
        changed, self._changed = self._changed, asyncio.Event()
        changed.set()
