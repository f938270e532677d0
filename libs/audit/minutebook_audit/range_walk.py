"""Runs a query over a store of any size, one range of sequences at a time.

Each range has its own short transaction. A long one would pass the views' time limit, and would hold up erasure.
"""

import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager
from typing import TypeAlias

from asyncpg import QueryCanceledError, Record

from minutebook_views.bulk import Connection
from minutebook_views.parameters import SqlParameters
from minutebook_views.partitions import END_OF_TIME, AgeRange
from minutebook_views.queries import QUERY_TIMEOUT

Connect: TypeAlias = Callable[[], AbstractAsyncContextManager[Connection]]
RangeQuery: TypeAlias = Callable[[AgeRange, SqlParameters], str]
"""Gives the statement for one range."""

ALL_AGES = AgeRange(0, END_OF_TIME)

_SECONDS_PER_RANGE = QUERY_TIMEOUT / 2
_NARROWING, _MOST_WIDENING = 8, 4


class _TooSlow(Exception):
    pass


async def walk_ranges(
    connect: Connect,
    query: RangeQuery,
    span: AgeRange,
    *,
    newest_first: bool = False,
    limit: int | None = None,
    widest: int = END_OF_TIME,
) -> AsyncIterator[tuple[AgeRange, list[Record]]]:
    """Yields each range with its rows. It tries the widest first, so that a quick query is asked only once.

    A query that has a `limit` gives rows in the order of the walk, with their `sequence`.
    """
    (start, stop), width = span, widest
    while (width := min(width, stop - start)) > 0:
        part = AgeRange(stop - width, stop) if newest_first else AgeRange(start, start + width)
        try:
            rows, seconds = await _fetch(connect, query, part)
        except _TooSlow:
            async with connect() as connection:
                stop = min(stop, await connection.fetchval("select sequence + 1 from position"))
            width = max(min(width, stop - start) // _NARROWING, 1)
            continue
        if rows and len(rows) == limit:
            # A query may read all of its range, however few rows it gives. So the next is about as wide as they were.
            last = rows[-1]["sequence"]
            part = AgeRange(last, part.stop) if newest_first else AgeRange(part.start, last + 1)
            width = min(width, 2 * (part.stop - part.start))
        elif seconds < (aim := _SECONDS_PER_RANGE / 2):
            width = min(int(width * aim / max(seconds, aim / _MOST_WIDENING)), widest)
        yield part, rows
        start, stop = (start, part.start) if newest_first else (part.stop, stop)


async def _fetch(connect: Connect, query: RangeQuery, part: AgeRange) -> tuple[list[Record], float]:
    """A single sequence cannot be divided, so it gets all the time that any query does."""
    statement, can_narrow = query(part, given := SqlParameters()), part.stop - part.start > 1
    async with connect() as connection:
        began = time.monotonic()
        try:
            if can_narrow:
                await connection.execute(f"set local statement_timeout = {round(_SECONDS_PER_RANGE * 1000)}")
            return await connection.fetch(statement, *given), time.monotonic() - began
        except QueryCanceledError:
            if can_narrow:
                raise _TooSlow from None
            raise
