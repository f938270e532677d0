"""How far the views are behind the record."""

from datetime import UTC, datetime
from typing import NamedTuple

from minutebook_log import Log


class ProjectionLag(NamedTuple):
    """`seconds` is the age of the oldest entry that the views lack."""

    entries: int = 0
    seconds: float = 0


async def projection_lag(log: Log, position: int) -> ProjectionLag:
    stream = log.record.stream
    if (entries := await stream.last_sequence() - position) <= 0:
        return ProjectionLag()
    stored_at = await stream.time_of(position + 1)
    if stored_at is None and (after_a_gap := await stream.first(">", after=position)):
        stored_at = await stream.time_of(after_a_gap.sequence)
    return ProjectionLag(entries, max((datetime.now(UTC) - stored_at).total_seconds(), 0) if stored_at else 0)
