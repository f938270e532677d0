"""An owner's export gives no more than their event stream does: nothing that a guardrail took back."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import replace

from minutebook_audit.export.reading import Read, entries_of
from minutebook_audit.ledger import Facts, Ledger
from minutebook_events.chat.redaction import Redaction

_RETRACTIONS = "select chat_id, array_agg(reply_id) from retractions where chat_id = any($1) group by 1"


async def redacted_entries_of(ledger: Ledger, page: Sequence[Facts]) -> AsyncIterator[list[Read]]:
    retracted = dict(map(tuple, await ledger.fetch(_RETRACTIONS, [facts.chat_id for facts in page])))
    async for batch in entries_of(ledger, page):
        yield [_redacted(read, Redaction(set(retracted.get(read.chat.chat_id, ())))) for read in batch]


def _redacted(read: Read, redaction: Redaction) -> Read:
    return read._replace(entry=replace(read.entry, events=tuple(map(redaction.of, read.entry.events))))
