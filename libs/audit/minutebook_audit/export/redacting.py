"""An owner's export gives no more than their event stream does: nothing that a guardrail took back."""

from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace

from minutebook_audit.export.reading import Read, entries_of
from minutebook_audit.ledger import Facts, Ledger
from minutebook_events.audit.trail import clear_part, name_of
from minutebook_events.chat.redaction import Redaction
from minutebook_log.mapper import decode_entry

_RETRACTIONS = """
    select subject, substring(data for position('\\x0a'::bytea in data)) from entries
    where subject = any($1) and position('"ReplyRetracted"'::bytea in data) > 0
"""


async def redacted_entries_of(ledger: Ledger, page: Sequence[Facts]) -> AsyncIterator[list[Read]]:
    retracted = await _retracted(ledger, [f"chat.{facts.chat_id}" for facts in page])
    async for batch in entries_of(ledger, page):
        yield [_redacted(read, Redaction(retracted[read.entry.envelope.subject])) for read in batch]


async def _retracted(ledger: Ledger, subjects: list[str]) -> dict[str, set[str]]:
    """From the entries' clear lines, since a reply may have been deleted from its chat since."""
    retracted: dict[str, set[str]] = defaultdict(set)
    for subject, line in await ledger.fetch(_RETRACTIONS, subjects):
        for event in decode_entry(subject, line, None).events:
            if name_of(event) == "ReplyRetracted":
                retracted[subject].add(clear_part(event)["reply_id"])
    return retracted


def _redacted(read: Read, redaction: Redaction) -> Read:
    return read._replace(entry=replace(read.entry, events=tuple(map(redaction.of, read.entry.events))))
