"""What an erasure leaves behind: reruns of its chats, and objects that nothing can read."""

from datetime import UTC, datetime, timedelta

from minutebook_audit.custody.eraser import Eraser, new_order
from minutebook_audit.ledger import Ledger
from minutebook_events.envelope import Actor
from minutebook_log import Log
from minutebook_log.bodies import Bodies, subject_of
from minutebook_log.layout import stream_name
from minutebook_views.audit_filter import ChatFilter

JANITOR = Actor(kind="service", id="janitor")

_MARGIN = timedelta(hours=1)  # An object is stored before the message that names it.


async def clear_up(log: Log, ledger: Ledger) -> None:
    """Returns once the views show every erasure so far."""
    eraser, before = Eraser(log, ledger), -1
    while before != (before := eraser.chats.erased):  # A rerun may have reruns.
        await eraser.erase(
            ChatFilter(reruns_of_erased=True), new_order(JANITOR, "request", "It was a rerun of an erased chat.")
        )
    await _sweep_objects(log, ledger)


async def _sweep_objects(log: Log, ledger: Ledger) -> None:
    """The files of erased chats and attachments, and the large deltas that have aged out."""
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
