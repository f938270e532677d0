"""Every kit of one tools service."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from typing import TypeAlias

from minutebook_log import Log
from minutebook_settings import Settings
from minutebook_tools.base import Kit
from minutebook_tools.kits.calculator import CALCULATOR
from minutebook_tools.kits.kit import built_in

OnChange: TypeAlias = Callable[[Mapping[str, Kit]], Awaitable[None]]


class Kits:
    def __init__(self) -> None:
        self.current = {CALCULATOR.name: built_in(CALCULATOR, "Calculator")}

    @classmethod
    @asynccontextmanager
    async def open(cls, settings: Settings, log: Log, on_change: OnChange) -> AsyncIterator["Kits"]:
        kits = cls()
        await on_change(kits.current)
        yield kits

    async def find(self, id: str) -> Kit | None:
        return self.current.get(id)
