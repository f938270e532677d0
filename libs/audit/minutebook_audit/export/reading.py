"""Reads chats' entries from the mirror, where one chat's are quick to find, and checks each chain on the way."""

from collections.abc import AsyncIterator, Iterator, Sequence
from typing import NamedTuple

from asyncpg import Record

from minutebook_audit.ledger import Facts, Ledger
from minutebook_events.envelope import Entry
from minutebook_log.keys import ContentKey
from minutebook_log.mapper import damaged, decode_entry
from minutebook_log.service import aside_if_large

_BATCH_BYTES = 2**20
_SIZES = """
    select e.sequence, octet_length(e.data) from unnest($1::text[]) with ordinality chats(subject, place)
    join entries e using (subject) order by place, e.sequence
"""
_ENTRIES = """
    select sequence, subject, data, secret from unnest($1::bigint[]) with ordinality wanted(sequence, place)
    join entries using (sequence) left join content_keys using (subject) order by place
"""


class Read(NamedTuple):
    chat: Facts
    sequence: int
    entry: Entry


async def entries_of(ledger: Ledger, page: Sequence[Facts]) -> AsyncIterator[list[Read]]:
    """Chat by chat. Each batch fetches its keys anew, so an erasure takes hold in the middle of an export."""
    chats = {f"chat.{facts.chat_id}": facts for facts in page}
    last_hashes: dict[str, str] = {}
    for sequences, size in _batches(await ledger.fetch(_SIZES, list(chats))):
        rows = await ledger.fetch(_ENTRIES, sequences)
        yield await aside_if_large(size, _opened, rows, chats, last_hashes)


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


def _opened(rows: Sequence[Record], chats: dict[str, Facts], last_hashes: dict[str, str]) -> list[Read]:
    keys = {secret: ContentKey(secret) for secret in {row["secret"] for row in rows} if secret}
    read = []
    for sequence, subject, data, secret in rows:
        entry = decode_entry(subject, data, keys.get(secret))
        if entry.envelope.previous != last_hashes.get(subject):
            raise damaged(subject)
        last_hashes[subject] = entry.hash
        read.append(Read(chats[subject], sequence, entry))
    return read
