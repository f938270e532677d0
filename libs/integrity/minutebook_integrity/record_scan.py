"""One pass through the record, which checks its chains, keys, seals and mirror. Verify, rebuild and backup share it."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Iterable
from contextlib import asynccontextmanager, closing

from minutebook_events.envelope import hash_of
from minutebook_integrity.chain_check import ChainCheck
from minutebook_integrity.diagnosis import Diagnosis
from minutebook_integrity.file_check import FileCheck
from minutebook_integrity.mirror import EntryDigest, entry_number_in
from minutebook_integrity.mirror_diff import MirrorDiff
from minutebook_integrity.report import IntegrityFinding, IntegrityReport
from minutebook_integrity.seal import Seal
from minutebook_integrity.seal_check import SealCheck
from minutebook_integrity.seal_copies import SealCopies
from minutebook_integrity.signing import SigningKeyFile
from minutebook_integrity.stores import Stores
from minutebook_integrity.subject_index import SubjectIndex
from minutebook_projection.batches import ProjectedEntry
from minutebook_runtime.progress import ProgressCallback, ignore_progress

_MOST_GAPS = 100


class RecordScan:
    """A scan in progress. `mirrored` and `end` are the last sequences of the mirror and the log, as last read."""

    def __init__(
        self, stores: Stores, subjects: SubjectIndex, keys: Collection[str], progress: ProgressCallback
    ) -> None:
        self._stores, self.subjects, self._progress = stores, subjects, progress
        self._own = IntegrityReport()
        self._differences = MirrorDiff(stores.mirror, subjects)
        self._chains = ChainCheck(subjects, self._own, self._differences.has)
        self._seals = SealCheck(stores.bus, subjects, self._own, keys)
        self.attachments = FileCheck(stores, subjects)
        self._gaps: list[range] = []
        self.mirrored = self.end = self.reached = self._last = 0
        self.is_repairable = False

    @classmethod
    @asynccontextmanager
    async def open(
        cls,
        stores: Stores,
        progress: ProgressCallback = ignore_progress,
        *,
        keys: Collection[str] = (),
        copies: Iterable[Seal] = (),
        with_mirror: bool = True,
    ) -> AsyncIterator["RecordScan"]:
        """Starts a scan. The store that lags most is read first, so that concurrent writes do not look like damage."""
        with closing(SubjectIndex()) as subjects:
            scan = cls(stores, subjects, keys or SigningKeyFile(stores.settings).trusted, progress)
            await scan._seals.load(SealCopies(stores.settings).last(), copies)
            await subjects.read_keys(stores.keys)
            await scan.refresh_ends((await stores.mirror.position())[0] if with_mirror else 0)
            yield scan

    @property
    def has_found_damage(self) -> bool:
        return "log" in self._own.damage or not self._seals.holds

    async def refresh_ends(self, mirrored: int) -> None:
        self.mirrored, self.end = mirrored, max(mirrored, await self._stores.record.end())
        await self.subjects.read_keys(self._stores.keys)

    async def advance(self, until: int) -> AsyncGenerator[list[ProjectedEntry]]:
        """Checks the entries up to this sequence, and gives those that can be read."""
        logged = min(until, await self._stores.record.end())
        async for raws in self._stores.record.batches(after=self.reached, until=logged):
            batch = [await self._stores.with_body(raw) for raw in raws]
            digests = [
                EntryDigest(each.sequence, each.subject, entry_number_in(each.data), hash_of(each.data))
                for each in batch
            ]
            await self._differences.compare(digests, min(digests[-1].sequence, self.mirrored))
            self._seals.follow(digests)
            for digest in digests:
                self._note_gap(digest.sequence)
                self._last = self.reached = digest.sequence
            self._progress(self.reached, self.end)
            self.attachments.note(found := self._chains.follow(batch))
            yield found
            await asyncio.sleep(0)
        await self._differences.compare([], min(until, self.mirrored))
        self._note_gap(logged + 1)
        self.reached = max(self.reached, until)

    async def skip_to(self, until: int) -> None:
        async for _ in self.advance(until):
            pass

    async def report(self) -> IntegrityReport:
        """Returns the findings. Call it once the scan has reached the record's end."""
        self._seals.end()
        own = self._own.model_copy(deep=True)
        async for finding in self._seals.findings(self._last):
            own.add(finding)
        for gap in self._gaps:
            if gap.start > own.sealed:
                message = f"It is gone{f', with the {len(gap) - 1} after it' if len(gap) > 1 else ''}."
                own.add(IntegrityFinding(store="log", kind="missing", message=message, sequence=gap.start))
        diagnosis = Diagnosis(self._stores, self.subjects, own, has_mirror=self.mirrored > 0)
        report = await diagnosis.conclude(self._differences.explained(self._last))
        self.is_repairable = diagnosis.is_repairable
        return report

    def _note_gap(self, sequence: int) -> None:
        if sequence > self.reached + 1:
            self._gaps = [*self._gaps[-_MOST_GAPS:], range(self.reached + 1, sequence)]
