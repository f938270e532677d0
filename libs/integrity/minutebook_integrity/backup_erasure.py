"""Takes erased keys out of the backups that minutebook itself keeps: in the data folder, and in the archive's store.

A key is replaced with its tombstone, which a restore appends to the record. The chat then comes back erased.
"""

import asyncio
import fcntl
import time
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from minutebook_events.errors import Refusal
from minutebook_integrity.backup_encryption import encrypting
from minutebook_integrity.backup_file import BackupFrame, BackupWriter, read_frames
from minutebook_integrity.backup_links import FOLDER, BackupFolder
from minutebook_integrity.restated_backups import restatement_frames
from minutebook_integrity.stores import Stores
from minutebook_log.nats.stored_state import StoredState
from minutebook_log.record.keys import generation_of, secret_at
from minutebook_runtime.private_files import new_private_file
from minutebook_views.database import Database

_RANGE, _PAGE, _RETRY_AFTER = 10_000, 20_000, 300
_LOCK = 0x6261636B7570  # "backup"
_KEYS = """
    select e.subject, e.sequence, k.secret, t.tombstone::text
    from entries e left join content_keys k using (subject) left join tombstones t using (subject)
    where e.sequence > $1 and e.sequence <= $2
        and e.sequence = (select min(sequence) from entries where subject = e.subject)
"""
_ERASURES = f"""
    select * from (
        select sequence, subject, tombstone::text, 0 from tombstones
        union all select sequence, subject, null, generation from restatements
    ) it where sequence > $1 order by sequence limit {_PAGE}
"""


class _Erasure(NamedTuple):
    """Of a whole subject, or else of the part that ended the generations of its key before this one."""

    sequence: int
    subject: str
    tombstone: str | None
    generation: int


class StoredBackups(StoredState):
    """Says that the backups in the archive's store are this record's, and to whom their keys are encrypted."""

    subject = "archive-backups"

    recipients: tuple[str, ...] = ()
    is_whole: bool = False


def key_ranges(sequences: Iterable[int]) -> list[int]:
    """One file has the keys of the subjects that began in one range of sequences."""
    return sorted({(sequence - 1) // _RANGE for sequence in sequences})


def key_ranges_between(after: int, until: int) -> range:
    return range(after // _RANGE, (until - 1) // _RANGE + 1)


def key_file_name(place: int) -> str:
    return f"keys-{place * _RANGE + 1:012}.age"


async def write_stored_keys(stores: Stores, places: Iterable[int]) -> None:
    """Writes these files of keys afresh from the mirror, if the archive's store has backups."""
    for place in places:
        # In turns, or a backup could store a key that it had read before an erasure, after the erasure's own file.
        async with stores.database.dedicated_connection() as connection:
            await connection.execute("select pg_advisory_lock($1)", _LOCK + 1)
            if not (recipients := (await StoredBackups.read(stores.bus)).recipients):
                return
            await _require_whole_mirror(stores)
            rows = await connection.fetch(_KEYS, place * _RANGE, (place + 1) * _RANGE)
            async with BackupFolder.within(stores.archived.archive.store).writing(key_file_name(place)) as file:
                with encrypting(file, recipients) as plain:
                    writer = BackupWriter(plain)
                    for subject, first, secret, tombstone in rows:
                        if not (tombstone or secret):
                            raise Refusal(
                                "conflict", f"The mirror lacks the key of {subject}. Run `minutebook verify`."
                            )
                        data = tombstone.encode() if tombstone else secret
                        writer.add(BackupFrame("erased" if tombstone else "keys", subject, data, after=first))
                        if generation_of(secret or b""):
                            async for frame in restatement_frames(stores, subject):
                                writer.add(frame)
                    writer.end()


async def _require_whole_mirror(stores: Stores) -> None:
    """A mirror that is being filled again would give a file with keys left out."""
    end = await stores.record.end()
    with suppress(TimeoutError):
        async with asyncio.timeout(10):
            while (await stores.mirror.position())[0] < end or await stores.mirror.is_ahead_of_the_views():  # noqa: ASYNC110
                await asyncio.sleep(0.05)
            return
    raise Refusal("unavailable", "The mirror is behind the log. Is the projector running?", retry_after=2)


@asynccontextmanager
async def one_backup_at_a_time(database: Database) -> AsyncIterator[None]:
    async with database.dedicated_connection() as connection:
        await connection.execute("select pg_advisory_lock($1)", _LOCK)
        yield


class LocalBackups:
    """The backups in `backups/` in the data folder. Each is read again only after new erasures."""

    def __init__(self, stores: Stores) -> None:
        self._folder, self._stores = stores.settings.data / FOLDER, stores
        self._swept: dict[Path, int] = {}
        self._failed: dict[Path, tuple[float, str]] = {}

    async def sweep(self) -> None:
        for path in self._folder.rglob("*.backup"):
            if time.monotonic() < self._failed.get(path, (0, ""))[0]:
                continue
            try:
                while rows := await self._erasures(self._swept.get(path, 0)):
                    await self._sweep_one(path, {each.subject: each for each in rows})
                    self._swept[path] = rows[-1].sequence
                self._failed.pop(path, None)
            except OSError as error:
                self._failed[path] = time.monotonic() + _RETRY_AFTER, error.strerror or ""
        for path, (_, cause) in self._failed.items():
            if path.exists():
                raise Refusal("unavailable", f"Erased keys may still be in {path}: {cause}.", retry_after=_RETRY_AFTER)

    async def _erasures(self, after: int) -> list[_Erasure]:
        async with self._stores.database.asyncpg_connection() as connection:
            return [_Erasure(*row) for row in await connection.fetch(_ERASURES, after)]

    async def _sweep_one(self, path: Path, erasures: Mapping[str, _Erasure]) -> None:
        if stale := await asyncio.to_thread(_with_erased_keys, path, erasures):
            frames = [frame for subject in stale async for frame in restatement_frames(self._stores, subject)]
            await asyncio.to_thread(_erase_from, path, erasures, frames)


@contextmanager
def _frames_of(path: Path) -> Iterator[Iterator[BackupFrame]]:
    with (path.parent / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with path.open("rb") as source:
            try:
                yield read_frames(source)
            except Refusal:
                raise OSError(0, "it is damaged, or is still being copied there") from None


def _with_erased_keys(path: Path, erasures: Mapping[str, _Erasure]) -> set[str]:
    with _frames_of(path) as frames:
        return {frame.name for frame in frames if _without_erased_key(frame, erasures) != frame}


def _erase_from(path: Path, erasures: Mapping[str, _Erasure], restatements: Sequence[BackupFrame]) -> None:
    restated = {frame.name for frame in restatements}
    with _frames_of(path) as frames, new_private_file(path, replace=True) as draft:
        writer = BackupWriter(draft)
        for frame in frames:
            if not (frame.section == "restated" and frame.name in restated):
                writer.add(_without_erased_key(frame, erasures))
        for frame in restatements:
            writer.add(frame)
        writer.end()


def _without_erased_key(frame: BackupFrame, erasures: Mapping[str, _Erasure]) -> BackupFrame:
    if frame.section != "keys" or not frame.data or (erasure := erasures.get(frame.name)) is None:
        return frame
    if erasure.tombstone:
        return BackupFrame("erased", frame.name, erasure.tombstone.encode())
    return frame._replace(data=secret_at(frame.data, erasure.generation))
