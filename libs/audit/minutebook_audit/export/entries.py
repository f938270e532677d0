"""Reads chats' entries from the mirror, where one chat's are quick to find, and checks each chain on the way."""

from collections.abc import AsyncIterator, Iterator, Sequence
from typing import NamedTuple

from asyncpg import Record

from minutebook_audit.queries import AuditQueries, ChatFacts
from minutebook_events.envelope import Entry
from minutebook_log.record.codec import damaged_error, decode_entry
from minutebook_log.record.keys import ContentKey
from minutebook_runtime.concurrency import in_thread_if_large

_BATCH_BYTES = 2**20
_SIZES = """
    select e.sequence, octet_length(e.data) from unnest($1::text[]) with ordinality chats(subject, place)
    join entries e using (subject) order by place, e.sequence
"""
_ENTRIES = """
    select sequence, subject, data, secret from unnest($1::bigint[]) with ordinality wanted(sequence, place)
    join entries using (sequence) left join content_keys using (subject) order by place
"""


class ExportedEntry(NamedTuple):
    chat: ChatFacts
    sequence: int
    entry: Entry


async def entries_of(queries: AuditQueries, page: Sequence[ChatFacts]) -> AsyncIterator[list[ExportedEntry]]:
    """Yields entries chat by chat. Each batch fetches its keys again, so an erasure takes effect during an export."""
    chats = {f"chat.{facts.chat_id}": facts for facts in page}
    last_hashes: dict[str, str] = {}
    for sequences, size in _batches(await queries.fetch(_SIZES, list(chats))):
        rows = await queries.fetch(_ENTRIES, sequences)
        yield await in_thread_if_large(size, _decode_rows, rows, chats, last_hashes)


def _batches(sizes: Sequence[Record]) -> Iterator[tuple[list[int], int]]:
    batch, total = list[int](), 0
    for sequence, size in sizes:
        if batch and total + size > _BATCH_BYTES:
            yield batch, total
            batch, total = [], 0
        batch.append(sequence)
        total += size
    if batch:
        yield batch, total


def _decode_rows(
    rows: Sequence[Record], chats: dict[str, ChatFacts], last_hashes: dict[str, str]
) -> list[ExportedEntry]:
    keys = {secret: ContentKey(secret) for secret in {row["secret"] for row in rows} if secret}
    read = []
    for sequence, subject, data, secret in rows:
        entry = decode_entry(subject, data, keys.get(secret))
        if entry.envelope.previous != last_hashes.get(subject):
            raise damaged_error(subject)
        last_hashes[subject] = entry.hash
        read.append(ExportedEntry(chats[subject], sequence, entry))
    return read
