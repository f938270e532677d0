"""A long loop that lets the event loop's other work go on: statements to Postgres, or a gateway's streams."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

_T = TypeVar("_T")


async def iterate_cooperatively(items: Iterable[_T], *, every: int) -> AsyncIterator[_T]:
    for count, item in enumerate(items, 1):
        yield item
        if not count % every:
            await asyncio.sleep(0)
