"""How long completions took, counted from the first worker's claim."""

from collections.abc import Sequence
from datetime import date

from pydantic import Field

from minutebook_events.base import Value
from minutebook_events.outcome import Claim, Timings
from minutebook_views.bulk import Connection, Row
from minutebook_views.search_index import without_nul

_BY_DAY = """
    select day, count(*) as completions,
        percentile_cont(0.5) within group (order by first_output_seconds) as first_output_p50,
        percentile_cont(0.95) within group (order by first_output_seconds) as first_output_p95,
        percentile_cont(0.5) within group (order by seconds) as whole_p50,
        percentile_cont(0.95) within group (order by seconds) as whole_p95
    from completions where day >= $1 and ($2::text is null or model = $2) and seconds is not null
    group by day order by day
"""


class Latency(Value):
    """In seconds, to the first output and to the end. The wait in the queue is not in them."""

    day: date
    completions: int = Field(description="Those that gave any output.")
    first_output_p50: float
    first_output_p95: float
    whole_p50: float
    whole_p95: float


def durations(claims: Sequence[Claim], timings: Timings) -> Row:
    """Returns a completion's duration columns.

    After a takeover the times come from two hosts, whose clocks may differ.
    """
    if not (claims and timings.first_output_at):
        return {"first_output_seconds": None, "seconds": None}
    ends = {"first_output_seconds": timings.first_output_at, "seconds": timings.closed_at}
    return {name: max((end - claims[0].at).total_seconds(), 0.0) for name, end in ends.items()}


async def latency_by_day(connection: Connection, since: date, model: str | None) -> list[Latency]:
    return [Latency(**row) for row in await connection.fetch(_BY_DAY, since, model and without_nul(model))]
