"""Frees the object store of what nothing can read any more."""

from datetime import UTC, datetime, timedelta

from minutebook_audit.ledger import Ledger
from minutebook_log import Log
from minutebook_log.bodies import Bodies, subject_of
from minutebook_log.layout import stream_name

_MARGIN = timedelta(hours=1)  # An object is stored before the message that names it.


async def sweep_objects(log: Log, ledger: Ledger) -> None:
    """The files of erased chats and accounts, and the large deltas that have aged out."""
    bodies = Bodies(log.bus)
    deltas = await log.bus.call(lambda: log.bus.js.stream_info(stream_name("deltas")))
    horizon = deltas.config.max_age and datetime.now(UTC) - timedelta(seconds=deltas.config.max_age) - _MARGIN
    async for names in bodies.names():
        erased = await ledger.erased_among(list({subject_of(name) for name in names}))
        for name in names:
            if subject_of(name) in erased:
                await bodies.delete_unless_an_entry(name)
            elif horizon and _is_a_delta(name):
                await bodies.delete_unless_an_entry(name, stored_before=horizon)


def _is_a_delta(name: str) -> bool:
    """Its subject begins with a chat's id, where any other begins with a kind."""
    return name.startswith("chat_")
