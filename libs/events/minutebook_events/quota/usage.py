"""What one holder has used, folded from the record."""

from datetime import UTC, datetime, timedelta
from typing import Literal, TypeAlias

from pydantic import BaseModel, Field

from minutebook_events.base import Value

Period: TypeAlias = Literal["day", "month"]

MINUTE = timedelta(minutes=1)


def start_of(period: Period, time: datetime) -> datetime:
    midnight = time.astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    return midnight if period == "day" else midnight.replace(day=1)


def end_of(period: Period, time: datetime) -> datetime:
    return start_of(period, start_of(period, time) + timedelta(days=1 if period == "day" else 31))


class PeriodSpend(Value):
    since: datetime
    tokens: int = 0
    cost: float = 0


class HolderUsage(BaseModel):
    """What one holder has spent and has in progress, up to the entry with the sequence `through`.

    `running` has the ids of running replies, and `completions` those of completions that have not ended. `awaited` maps
    each paused reply to the tool calls that it waits for. `requests` and `inputs` have the times of recent ones. They
    are not saved, because a gateway reads them again from the record's last minute.
    """

    through: int = 0
    spent: dict[Period, PeriodSpend] = Field(default_factory=dict)
    running: set[str] = Field(default_factory=set)
    awaited: dict[str, set[str]] = Field(default_factory=dict)
    completions: set[str] = Field(default_factory=set)
    inputs: dict[str, datetime] = Field(default_factory=dict, exclude=True)
    requests: dict[str, datetime] = Field(default_factory=dict, exclude=True)

    def spent_in(self, period: Period, time: datetime) -> PeriodSpend:
        since, spent = start_of(period, time), self.spent.get(period)
        return spent if spent and spent.since == since else PeriodSpend(since=since)

    def spend(self, tokens: int, cost: float, at: datetime) -> None:
        for period in ("day", "month"):
            before = self.spent_in(period, at)
            # Clocks differ, so an entry from just before midnight may come after one from just past it.
            if before.since >= self.spent.get(period, before).since:
                self.spent[period] = PeriodSpend(
                    since=before.since, tokens=before.tokens + tokens, cost=before.cost + cost
                )

    def note_request(self, id: str, at: datetime) -> None:
        _note(self.requests, id, at)

    def note_input(self, id: str, at: datetime) -> None:
        _note(self.inputs, id, at)

    def pause(self, reply: str, call: str) -> None:
        self.running.discard(reply)
        self.awaited.setdefault(reply, set()).add(call)

    def resume(self, reply: str, call: str) -> None:
        self.awaited.get(reply, set()).discard(call)
        if not self.awaited.get(reply):
            self.awaited.pop(reply, None)
            self.running.add(reply)

    def end(self, reply: str) -> None:
        self.running.discard(reply)
        self.awaited.pop(reply, None)


def _note(recent: dict[str, datetime], id: str, at: datetime) -> None:
    while recent and recent[oldest := next(iter(recent))] < at - 2 * MINUTE:
        del recent[oldest]
    recent[id] = at
