"""Redacts an owner's export as their event stream is redacted: it omits whatever a guardrail retracted."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import replace

from minutebook_audit.export.entries import ExportedEntry, entries_of
from minutebook_audit.queries import AuditQueries, ChatFacts
from minutebook_events.chat.redaction import Redaction

_RETRACTIONS = "select chat_id, array_agg(reply_id) from retractions where chat_id = any($1) group by 1"


async def redacted_entries_of(queries: AuditQueries, page: Sequence[ChatFacts]) -> AsyncIterator[list[ExportedEntry]]:
    retracted = dict(map(tuple, await queries.fetch(_RETRACTIONS, [facts.chat_id for facts in page])))
    async for batch in entries_of(queries, page):
        yield [_redacted(read, Redaction(set(retracted.get(read.chat.chat_id, ())))) for read in batch]


def _redacted(read: ExportedEntry, redaction: Redaction) -> ExportedEntry:
    return read._replace(entry=replace(read.entry, events=tuple(map(redaction.of, read.entry.events))))
