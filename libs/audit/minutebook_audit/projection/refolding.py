"""Makes the views again from the mirror, after a migration has emptied them."""

from minutebook_audit.projection.rows import Draft, Projected
from minutebook_log.keys import ContentKey
from minutebook_log.mapper import decode_entry
from minutebook_log.service import aside_if_large
from minutebook_log.stream import Stored
from minutebook_views.bulk import Connection

_MOST_ENTRIES, _MOST_BYTES = 500, 2**19
_FOLLOWING = f"""
    select subject, sequence, data, secret from (
        select *, sum(length(data)) over (order by sequence) - length(data) as before
        from (select * from entries where sequence > $1 order by sequence limit {_MOST_ENTRIES}) page
    ) sized left join content_keys using (subject) where before < {_MOST_BYTES} order by sequence
"""


async def refold_some(connection: Connection, after: int, system_key: bytes | None) -> int | None:
    """Folds the mirror's next few entries. Gives the last one's sequence, or None if there is none."""
    batch = [await _opened(*row) for row in await connection.fetch(_FOLLOWING, after)]
    await (await Draft.of(batch, system_key)).write_views(connection)
    return batch[-1].stored.sequence if batch else None


async def _opened(subject: str, sequence: int, data: bytes, secret: bytes | None) -> Projected:
    entry = await aside_if_large(len(data), decode_entry, subject, data, ContentKey(secret) if secret else None)
    return Projected(Stored(subject, sequence, 0, data), entry, secret)
