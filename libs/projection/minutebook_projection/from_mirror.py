"""Rebuilds the views from the mirror, after a migration has emptied them."""

from minutebook_log.nats.messages import StoredMessage
from minutebook_log.record.codec import decode_entry
from minutebook_log.record.keys import ContentKey
from minutebook_projection.batches import ProjectedEntry, RowBatch
from minutebook_runtime.concurrency import in_thread_if_large
from minutebook_views.bulk import Connection

_MOST_ENTRIES, _MOST_BYTES = 500, 2**19
_FOLLOWING = f"""
    select subject, sequence, data, secret from (
        select *, sum(length(data)) over (order by sequence) - length(data) as before
        from (select * from entries where sequence > $1 order by sequence limit {_MOST_ENTRIES}) page
    ) sized left join content_keys using (subject) where before < {_MOST_BYTES} order by sequence
"""


async def project_from_mirror(connection: Connection, after: int, system_key: bytes | None) -> int | None:
    """Folds the mirror's next few entries. Gives the last one's sequence, or None if there is none."""
    batch = [await _decode(*row) for row in await connection.fetch(_FOLLOWING, after)]
    await (await RowBatch.of(batch, system_key)).write_views(connection)
    return batch[-1].stored.sequence if batch else None


async def _decode(subject: str, sequence: int, data: bytes, secret: bytes | None) -> ProjectedEntry:
    entry = await in_thread_if_large(len(data), decode_entry, subject, data, ContentKey(secret) if secret else None)
    return ProjectedEntry(StoredMessage(subject, sequence, 0, data), entry, secret)
