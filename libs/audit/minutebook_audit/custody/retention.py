"""Erases chats by the age of their last change."""

from datetime import UTC, datetime, timedelta

from pydantic import Field

from minutebook_audit.custody.eraser import Eraser, new_order
from minutebook_audit.custody.leftovers import clear_up
from minutebook_audit.desk import Desk
from minutebook_audit.ledger import Ledger
from minutebook_audit.progress import Progress, quietly
from minutebook_audit.selection import Asked
from minutebook_events.base import Value
from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal
from minutebook_log import Log
from minutebook_settings.retention import Days, RetentionSettings
from minutebook_views.audit_filter import ChatFilter, Expiry

_MOST_NAMED = 1000


class Expire(Asked):
    """With either age, the configured policies are set aside."""

    days: Days | None = None
    hidden_days: Days | None = None
    dry_run: bool = False


class Expired(Value):
    dry_run: bool
    chats: int = Field(description="How many were erased, or would be.")
    held: int = Field(description="How many are old enough, and kept by a hold.")
    chat_ids: list[str] = Field([], description=f"In a dry run, the oldest {_MOST_NAMED}.")


async def expire(desk: Desk, asked: Expire, configured: RetentionSettings) -> Expired:
    desk.who.require(*(("admin", "auditor") if asked.dry_run else ("admin",)))
    is_given = asked.days or asked.hidden_days
    policy = RetentionSettings(**dict(asked)) if is_given else configured.model_copy(update={"dry_run": asked.dry_run})
    if not expiries(policy):
        raise Refusal("invalid_request", "No retention policy is configured, and no age was given.", param="days")
    expired = await enforce(desk.log, desk.ledger, desk.who.actor, policy, desk.progress)
    if not asked.dry_run:
        await clear_up(desk.log, desk.ledger)
    return expired


async def enforce(
    log: Log, ledger: Ledger, by: Actor, policy: RetentionSettings, progress: Progress = quietly
) -> Expired:
    eraser, chats = Eraser(log, ledger, progress), ChatFilter(expiries=expiries(policy), erased=False)
    if not policy.dry_run:
        await eraser.erase(chats, new_order(by, "retention", "It was past its retention period."))
        return Expired(dry_run=False, chats=eraser.chats.erased, held=eraser.chats.held)
    custody, total, named, seen, held = await eraser.custody(), await ledger.count(chats), list[str](), 0, 0
    async for page in ledger.pages(chats):
        free = [facts.chat_id for facts in page if not custody.holds_on(facts.scope)]
        named += free[: _MOST_NAMED - len(named)]
        seen, held = seen + len(page), held + len(page) - len(free)
        progress(seen, total)
    return Expired(dry_run=True, chats=seen - held, held=held, chat_ids=named)


def expiries(policy: RetentionSettings) -> tuple[Expiry, ...]:
    """A chat goes as soon as any one of them fits it."""
    ages = [(policy.days, False, None), (policy.hidden_days, True, None)]
    by_door = [(days, False, door) for door, days in policy.door_days.items()]
    now = datetime.now(UTC)
    return tuple(Expiry(now - timedelta(days=days), hidden, door) for days, hidden, door in (*ages, *by_door) if days)
