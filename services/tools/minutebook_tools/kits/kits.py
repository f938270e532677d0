"""Every kit of one tools service."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager

from minutebook_log import Log
from minutebook_settings import Settings
from minutebook_tools.base import Kit
from minutebook_tools.kits.calculator import CALCULATOR
from minutebook_tools.kits.kit import built_in


@asynccontextmanager
async def open_kits(settings: Settings, log: Log) -> AsyncIterator[Callable[[], Awaitable[Sequence[Kit]]]]:
    async def current() -> Sequence[Kit]:
        return [built_in(CALCULATOR, "Calculator")]

    yield current
