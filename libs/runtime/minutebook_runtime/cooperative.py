"""Iteration that yields to the event loop, so that statements to Postgres and a gateway's streams keep running."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

_T = TypeVar("_T")


async def iterate_cooperatively(items: Iterable[_T], *, every: int) -> AsyncIterator[_T]:
    for count, item in enumerate(items, 1):
        yield item
        if not count % every:
            await asyncio.sleep(0)
