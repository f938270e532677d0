"""Finds the entry that started a reply."""

from minutebook_events.chat.events import ReplyStarted
from minutebook_events.envelope import Entry
from minutebook_log.record.record import Record


async def start_of(record: Record, subject: str, *reply_ids: str) -> tuple[int, Entry] | None:
    """Walks back to the last entry that started one of the replies, which is seldom far. Gives its sequence too."""
    stored = await record.last(subject)
    while stored:
        entry = await record.entry(stored)
        if any(isinstance(event, ReplyStarted) and event.reply_id in reply_ids for event in entry.events):
            return stored.sequence, entry
        stored = await record.previous(stored)
    return None
