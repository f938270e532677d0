"""How far the views are behind the record."""

from datetime import UTC, datetime
from typing import NamedTuple

from minutebook_log import Log


class ProjectionLag(NamedTuple):
    """`seconds` is the age of the oldest entry that the views lack."""

    entries: int = 0
    seconds: float = 0


async def projection_lag(log: Log, position: int) -> ProjectionLag:
    if (entries := await log.record.head() - position) <= 0:
        return ProjectionLag()
    stored_at = await log.record.time_of_next(position)
    return ProjectionLag(entries, max((datetime.now(UTC) - stored_at).total_seconds(), 0) if stored_at else 0)
