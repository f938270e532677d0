"""Purges the record in a way that outlasts a crash.

NATS notes a purge only in its index. After `kill -9` it reads its files again, and brings back the purged messages of
any file that also has later ones. Their keys and objects are gone by then, so the purge is noted, and done again.
"""

from contextlib import suppress
from datetime import datetime

from nats.js.errors import NotFoundError

from minutebook_log.nats.bus import Bus
from minutebook_log.nats.layout import stream_name
from minutebook_log.nats.stored_state import StoredState

_RECORD = stream_name("record")


class _TrimPoint(StoredState):
    """`stored_at` is NATS's own time for the entry, so the note does not fit a record that was written again."""

    subject = "trim-point"

    sequence: int = 0
    stored_at: datetime | None = None


async def purge_record(bus: Bus, through: int) -> None:
    if through > (await _TrimPoint.read(bus)).sequence or not await purge_again(bus):
        if stored_at := await _time_of(bus, through):
            await _TrimPoint(sequence=through, stored_at=stored_at).store(bus)
        await _purge(bus, through)


async def purge_again(bus: Bus) -> bool:
    """Purges what has come back, and says whether anything had. Any process may, before it reads the record."""
    point = await _TrimPoint.read(bus)
    if not point.stored_at or await _time_of(bus, point.sequence) != point.stored_at:
        return False
    await _purge(bus, point.sequence)
    return True


async def _purge(bus: Bus, through: int) -> None:
    await bus.with_retries(lambda: bus.js.purge_stream(_RECORD, seq=through + 1))


async def _time_of(bus: Bus, sequence: int) -> datetime | None:
    with suppress(NotFoundError):
        return (await bus.with_retries(lambda: bus.js.get_msg(_RECORD, seq=sequence))).time
    return None
