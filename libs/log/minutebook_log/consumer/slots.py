"""A worker's room: how many steps it holds, and whether one of them has it to itself."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class Slots:
    def __init__(self) -> None:
        self.size = 0
        self.taken = 0
        self._wanting_solitude = 0
        self._solitude = asyncio.Lock()
        self._changed = asyncio.Event()

    @property
    def free(self) -> int:
        return 0 if self._wanting_solitude else max(self.size - self.taken, 0)

    def take(self) -> bool:
        if has_room := self.free > 0:
            self.taken += 1
        return has_room

    def give_back(self) -> None:
        self.taken -= 1
        self._tell()

    async def wait_for_room(self) -> None:
        while not self.free:
            await self._changed.wait()

    @asynccontextmanager
    async def stepping_aside(self) -> AsyncIterator[None]:
        """For one that holds a slot: lets another have it during the block, and then waits for one again."""
        self.give_back()
        try:
            yield
            await self.wait_for_room()
        finally:
            self.taken += 1

    @asynccontextmanager
    async def alone(self) -> AsyncIterator[None]:
        """For one that holds a slot: takes no new work, and waits until nothing else runs."""
        self._wanting_solitude += 1
        self._tell()
        try:
            async with self._solitude:
                while self.taken > self._wanting_solitude:
                    await self._changed.wait()
                yield
        finally:
            self._wanting_solitude -= 1

    def _tell(self) -> None:
        changed, self._changed = self._changed, asyncio.Event()
        changed.set()
