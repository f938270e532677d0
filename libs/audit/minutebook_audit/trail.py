"""The trail: looks, sign-ins, changes to keys and roles, holds and erasures."""

from datetime import datetime, timedelta
from typing import Annotated

from pydantic import Field

from minutebook_audit.desk import Desk
from minutebook_audit.selection import Name, Period, Target
from minutebook_events.audit.events import AuditEvent
from minutebook_events.audit.trail import clear_part, name_of
from minutebook_events.base import Event, JsonObject, Value
from minutebook_events.catalog import EVENTS
from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal
from minutebook_log.stream import Stored
from minutebook_views.words import storable

_INSTANT = timedelta(microseconds=1)  # A change of password is made with the one before.
_ENTRIES = """
    select t.sequence, t.subject, e.data from trail t join entries e using (sequence)
    where terms @> $1 and t.sequence < $2 and ($3::timestamptz is null or time >= $3)
        and ($4::timestamptz is null or time <= $4)
    order by t.sequence desc limit $5
"""


class TrailQuery(Target, Period):
    event: Name | None = Field(None, description="An event's name, such as ChatSeen.")
    limit: Annotated[int, Field(ge=1, le=1000)] = 100
    before: Annotated[int, Field(ge=0, le=2**62)] | None = None


class Act(Value):
    sequence: int
    time: datetime
    actor: Actor
    actor_name: str | None
    maker: str | None = Field(description="The account that made the actor's key or password, if another did.")
    maker_name: str | None
    subject: str
    events: list[JsonObject]


class Trail(Value):
    data: list[Act]
    next: int | None = Field(description="Send this as `before` for the next page.")


async def read_trail(desk: Desk, asked: TrailQuery) -> Trail:
    """The newest first. An account finds both what it did, and what was done to it."""
    desk.who.require("admin", "auditor")
    whose, before = await desk.whose(asked), 2**62 if asked.before is None else asked.before
    terms = [storable(term) for term in (asked.chat, whose.account_id, whose.person_id, _event(asked.event)) if term]
    rows = await desk.ledger.fetch(_ENTRIES, terms, before, asked.since, asked.until, asked.limit + 1)
    acts = [await _act(desk, Stored(after=0, **row)) for row in rows[: asked.limit]]
    return Trail(data=acts, next=acts[-1].sequence if len(rows) > asked.limit else None)


def _event(asked: str | None) -> str | None:
    name = asked and next((name for name in EVENTS if name.lower() == asked.lower()), None)
    if asked and not name:
        raise Refusal("invalid_request", f"There is no event {asked[:100]!r}.", param="event")
    return name


async def _act(desk: Desk, stored: Stored) -> Act:
    entry = await desk.log.record.entry(stored)
    actor = entry.envelope.actor
    grant = desk.directory.grant_behind(actor, entry.envelope.time - _INSTANT)
    maker = grant.maker if grant and not grant.taken_over else None
    return Act(
        sequence=stored.sequence,
        time=entry.envelope.time,
        actor=actor,
        actor_name=desk.name_of(actor.id) if actor.kind == "account" else None,
        maker=maker,
        maker_name=maker and desk.name_of(maker),
        subject=stored.subject,
        events=[{"type": name_of(event), **_shown(desk, event)} for event in entry.events],
    )


def _shown(desk: Desk, event: Event) -> JsonObject:
    """A reason, or the words that were sought, may quote a chat. An account's events hold its secrets."""
    if isinstance(event, AuditEvent) and desk.who.has("auditor"):
        return event.model_dump(mode="json", exclude_none=True)
    return clear_part(event)
