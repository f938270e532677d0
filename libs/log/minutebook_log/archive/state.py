"""What the archiver last found. It is kept in NATS, so that `status`, `doctor` and `/metrics` need no archive."""

from pydantic import Field

from minutebook_log.nats.bus import Bus
from minutebook_log.nats.stored_state import StoredState


class ArchiveState(StoredState):
    subject = "archive"

    location: str | None = None
    segments: int = 0
    bytes: int = Field(0, description="The size of the segments.")
    archived: int = Field(0, description="The last sequence that has left NATS.")
    problem: str | None = None


class ErasurePosition(StoredState):
    """The last tombstone up to which no erased key is left in the archive."""

    subject = "archive-erasures"

    sequence: int = 0
    erased: str = ""
    problem: str | None = None


async def archive_status(bus: Bus) -> ArchiveState | None:
    """The state, with an erasure that is owed as its problem. It is None if nothing has ever tried to archive."""
    state, erasures = await ArchiveState.read(bus), await ErasurePosition.read(bus)
    return state.model_copy(update={"problem": erasures.problem or state.problem}) if state.location else None
