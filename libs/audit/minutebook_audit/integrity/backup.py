"""Copies a live log into one file, as of one sequence, and checks the record on the way."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from minutebook_audit.integrity.admin_keys import ADMIN_KEY, accepted_hashes, as_lines
from minutebook_audit.integrity.archive import Frame, Writer
from minutebook_audit.integrity.files import new_private_file
from minutebook_audit.integrity.inspection import Inspection
from minutebook_audit.integrity.sealer import Sealer
from minutebook_audit.integrity.signing import Keyholder
from minutebook_audit.integrity.stores import Stores
from minutebook_audit.integrity.subjects import KnownSubjects
from minutebook_audit.progress import Progress
from minutebook_events.errors import Refusal
from minutebook_log.bodies import Bodies
from minutebook_log.survey import Survey
from minutebook_settings import Settings

SIGNING_KEY, ADMIN_HASHES = "signing.key", "admin.sha256"


class Contents(BaseModel):
    entries: int = 0
    keys: int = 0
    seals: int = 0
    objects: int = 0
    files: list[str] = []
    notes: list[str] = []

    def count(self, frame: Frame) -> None:
        self.entries += frame.section == "record"
        self.keys += frame.section == "keys" and bool(frame.data)
        self.seals += frame.section == "seals"
        self.objects += frame.section == "object"
        self.files += [frame.name] if frame.section == "file" else []


async def backup(stores: Stores, path: Path, progress: Progress) -> Contents:
    """Whatever was at `path` stays until the new file is whole."""
    with new_private_file(path, replace=True) as file:
        job = _Backup(stores, Writer(file), progress)
        await job.run()
    return job.contents


class _Backup:
    def __init__(self, stores: Stores, writer: Writer, progress: Progress) -> None:
        self._stores, self._writer, self._progress = stores, writer, progress
        self.contents = Contents()

    async def run(self) -> None:
        if (has_mirror := await self._has_mirror()) and Keyholder(self._stores.settings).public_key:
            with suppress(Refusal):  # If it is for damage, the walk finds that too.
                await Sealer(self._stores).seal()
        await self._seals()  # First, so that none covers more than is copied.
        async with Inspection.open(self._stores, self._progress, with_mirror=has_mirror) as inspection:
            await self._record(inspection)
            self._keys(inspection.subjects)
            await self._objects(inspection.subjects)
        for frame in _secret_files(settings := self._stores.settings):
            self._add(frame)
        if self.contents.seals and SIGNING_KEY not in self.contents.files:
            self.contents.notes.append("This host does not have the signing key, so the backup does not.")
        self.contents.notes += (f"{name} is not minutebook's, and is left out." for name in _other_keys(settings))
        self._writer.end()

    async def _has_mirror(self) -> bool:
        try:
            await self._stores.mirror.position()
        except Refusal:
            self.contents.notes.append("Postgres did not answer, so the log was not compared with its mirror.")
            return False
        return True

    async def _seals(self) -> None:
        seals = Survey.of(self._stores.bus, "seals")
        async for batch in seals.batches(until=await seals.end()):
            for raw in batch:
                stored = await self._stores.whole(raw)
                self._add(Frame("seals", raw.subject, stored.data, self.contents.seals + 1, self.contents.seals))

    async def _record(self, inspection: Inspection) -> None:
        """It goes on past its end for as long as a key has been destroyed whose tombstone it has not yet reached."""
        inspection.subjects.sql.execute("create table bodies (hash primary key)")
        while True:
            async for batch in inspection.advance(inspection.end):
                for stored, entry, _ in batch:
                    self._add(Frame("record", stored.subject, stored.data, stored.sequence, max(stored.after, 0)))
                    if Bodies(self._stores.bus).too_large(stored.data):
                        inspection.subjects.sql.execute("insert or ignore into bodies values (?)", (entry.hash,))
            (await inspection.report()).refuse_if_damaged("no backup was made")
            if not any(known.secret is None for known in inspection.subjects.lacking_keys()):
                return
            await inspection.look(inspection.mirrored)

    def _keys(self, subjects: KnownSubjects) -> None:
        for sequence, known in enumerate(subjects.all(), 1):
            self._add(Frame("keys", known.subject, b"" if known.erased else known.secret or b"", sequence))

    async def _objects(self, subjects: KnownSubjects) -> None:
        """Files. The bodies of large entries are in the record already, and those of deltas are not kept."""
        async for name in self._stores.objects.names():
            subject, _, hash = name.rpartition("/")
            is_body = subjects.sql.execute("select 1 from bodies where hash = ?", (hash,)).fetchone()
            if is_body or not (known := subjects.get(subject)).secret or known.erased:
                continue
            if (data := await self._stores.objects.read(name)) is not None:
                self._add(Frame("object", subject, data))
            elif len(self.contents.notes) < 100:
                self.contents.notes.append(f"The object {name} is damaged or was just erased, and is left out.")

    def _add(self, frame: Frame) -> None:
        self._writer.add(frame)
        self.contents.count(frame)


def _secret_files(settings: Settings) -> Iterator[Frame]:
    if (path := Keyholder(settings).path).is_file():
        yield Frame("file", SIGNING_KEY, path.read_bytes())
    if hashes := accepted_hashes(settings.data, settings.admin_key):
        yield Frame("file", ADMIN_HASHES, as_lines(hashes))


def _other_keys(settings: Settings) -> list[str]:
    ours = {settings.data / ADMIN_KEY, Keyholder(settings).path}
    return sorted(path.name for path in settings.data.glob("*.key") if path not in ours)
