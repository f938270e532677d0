"""Authorises and records a look at someone else's chats. If it cannot be recorded, it does not happen."""

from datetime import UTC, datetime

from minutebook_events.audit.looks import ChatSeen, How, LookEvent, Who, permitted
from minutebook_log import Log


async def look(log: Log, who: Who, chat_id: str, owner: str, *, how: How, reason: str | None = None) -> None:
    await record(log, who, ChatSeen(chat_id=chat_id, owner=owner, how=how, reason=reason or ""))


async def record(log: Log, who: Who, event: LookEvent) -> None:
    """Each day has a subject, so that a new process never has far to read before it can append."""
    if events := permitted(who, event):
        await log.looks.execute(f"looks-{datetime.now(UTC):%Y-%m-%d}", who.actor, *events)
