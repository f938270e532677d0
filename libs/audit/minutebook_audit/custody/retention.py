"""Erases chats by the age of their last change."""

from datetime import UTC, datetime, timedelta
from typing import TypeAlias

from pydantic import Field

from minutebook_audit.custody.eraser import Eraser, new_order
from minutebook_audit.custody.leftovers import clear_up
from minutebook_audit.desk import Desk
from minutebook_audit.ledger import Ledger
from minutebook_audit.progress import Progress, quietly
from minutebook_audit.selection import Asked
from minutebook_events.audit.looks import check_reason
from minutebook_events.base import Value
from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal
from minutebook_log import Log
from minutebook_settings.retention import Days, RetentionSettings
from minutebook_views.audit_filter import ChatFilter, Expiry

_MOST_NAMED = 1000
_PAST_ITS_PERIOD = "It was past its retention period."

_Ages: TypeAlias = tuple[Expiry, ...]


class Expire(Asked):
    """Either age takes the place of the configured policies. What none of those would take is erased on request."""

    days: Days | None = None
    hidden_days: Days | None = None
    reason: str = Field("", description="For the chats that no policy takes. Kept in clear, for ever.")
    dry_run: bool = False


class Expired(Value):
    dry_run: bool
    chats: int = Field(description="How many were erased, or would be.")
    early: int = Field(0, description="How many of those are within their retention period, or have none.")
    held: int = Field(description="How many are old enough, and kept by a hold.")
    chat_ids: list[str] = Field([], description=f"In a dry run, the oldest {_MOST_NAMED}.")


async def expire(desk: Desk, asked: Expire, configured: RetentionSettings) -> Expired:
    desk.who.require(*(("admin", "auditor") if asked.dry_run else ("admin",)))
    check_reason(asked.reason)
    now, by = datetime.now(UTC), desk.who.actor
    due, given = (
        expiries(configured, now),
        expiries(RetentionSettings(days=asked.days, hidden_days=asked.hidden_days), now),
    )
    if not (given or due):
        raise Refusal("invalid_request", "No retention policy is configured, and no age was given.", param="days")
    eraser, both = Eraser(desk.log, desk.ledger, desk.progress), _in_both(given, due) if given else due
    if asked.dry_run:
        return await _rehearse(eraser, desk.ledger, given or due, both, desk.progress)
    await eraser.erase(ChatFilter(expiries=both), new_order(by, "retention", _PAST_ITS_PERIOD))
    on_time = eraser.chats.erased
    if given:
        eraser.chats.held = 0  # They are met again.
        await eraser.erase(ChatFilter(expiries=given), new_order(by, "request", asked.reason or _why_early(asked)))
    await clear_up(desk.log, desk.ledger)
    done = eraser.chats
    return Expired(dry_run=False, chats=done.erased, early=done.erased - on_time, held=done.held)


async def enforce(log: Log, ledger: Ledger, by: Actor, policy: RetentionSettings) -> Expired:
    eraser, due = Eraser(log, ledger), expiries(policy, datetime.now(UTC))
    if policy.dry_run:
        return await _rehearse(eraser, ledger, due, due, quietly)
    await eraser.erase(ChatFilter(expiries=due), new_order(by, "retention", _PAST_ITS_PERIOD))
    return Expired(dry_run=False, chats=eraser.chats.erased, held=eraser.chats.held)


def expiries(policy: RetentionSettings, now: datetime) -> _Ages:
    """A chat goes as soon as any one of them fits it."""
    ages = [(policy.days, False, None), (policy.hidden_days, True, None)]
    by_door = [(days, False, door) for door, days in policy.door_days.items()]
    return tuple(Expiry(now - timedelta(days=days), hidden, door) for days, hidden, door in (*ages, *by_door) if days)


def _in_both(given: _Ages, due: _Ages) -> _Ages:
    """No given age names a door."""
    return tuple(Expiry(min(a.before, b.before), a.only_hidden or b.only_hidden, b.door) for a in given for b in due)


def _why_early(asked: Expire) -> str:
    ages = {"chats": asked.days, "deleted chats": asked.hidden_days}
    which = " and ".join(f"{chats} older than {days:g} days" for chats, days in ages.items() if days)
    return f"It was erased by hand, with all {which}. No policy called for that."


async def _rehearse(eraser: Eraser, ledger: Ledger, ages: _Ages, on_time: _Ages, progress: Progress) -> Expired:
    chats, custody = ChatFilter(expiries=ages, erased=False), await eraser.custody()
    total, named, seen, held, early = await ledger.count(chats), list[str](), 0, 0, 0
    async for page in ledger.pages(chats):
        free = tuple(facts.chat_id for facts in page if not custody.holds_on(facts.scope))
        named += free[: _MOST_NAMED - len(named)]
        if on_time != ages:
            early += len(free) - await ledger.count(ChatFilter(chat_ids=free, expiries=on_time))
        seen, held = seen + len(page), held + len(page) - len(free)
        progress(seen, total)
    return Expired(dry_run=True, chats=seen - held, early=early, held=held, chat_ids=named)
