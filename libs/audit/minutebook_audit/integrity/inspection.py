"""One walk through the record, which checks its chains, keys, seals and mirror. Verify, rebuild and backup share it."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Iterable
from contextlib import asynccontextmanager, closing

from minutebook_audit.integrity.attachments import Attachments
from minutebook_audit.integrity.chains import Chains
from minutebook_audit.integrity.differences import Differences
from minutebook_audit.integrity.mirror import Mark, number_in
from minutebook_audit.integrity.report import Finding, Report
from minutebook_audit.integrity.seal import Seal
from minutebook_audit.integrity.seal_check import SealCheck
from minutebook_audit.integrity.signing import Keyholder
from minutebook_audit.integrity.stores import Stores
from minutebook_audit.integrity.subjects import KnownSubjects
from minutebook_audit.integrity.verdict import Verdict
from minutebook_audit.integrity.witness import Witness
from minutebook_audit.progress import Progress, quietly
from minutebook_audit.projection.rows import Projected
from minutebook_events.envelope import hash_of

_MOST_GAPS = 100


class Inspection:
    """`mirrored` and `end` are where the mirror and the log ended when they were last looked at."""

    def __init__(self, stores: Stores, subjects: KnownSubjects, keys: Collection[str], progress: Progress) -> None:
        self._stores, self.subjects, self._progress = stores, subjects, progress
        self._own = Report()
        self._differences = Differences(stores.mirror, subjects)
        self._chains = Chains(subjects, self._own, self._differences.has)
        self._seals = SealCheck(stores.bus, subjects, self._own, keys)
        self.attachments = Attachments(stores, subjects)
        self._gaps: list[range] = []
        self.mirrored = self.end = self.reached = self._last = 0
        self.is_mendable = False

    @classmethod
    @asynccontextmanager
    async def open(
        cls,
        stores: Stores,
        progress: Progress = quietly,
        *,
        keys: Collection[str] = (),
        copies: Iterable[Seal] = (),
        with_mirror: bool = True,
    ) -> AsyncIterator["Inspection"]:
        """The stores are looked at in the order in which they lag, so a busy stack shows nothing amiss."""
        with closing(KnownSubjects()) as subjects:
            inspection = cls(stores, subjects, keys or Keyholder(stores.settings).trusted, progress)
            await inspection._seals.load(Witness(stores.settings).last(), copies)
            await subjects.read_keys(stores.keys)
            await inspection.look((await stores.mirror.position())[0] if with_mirror else 0)
            yield inspection

    @property
    def has_found_damage(self) -> bool:
        return "log" in self._own.damage or not self._seals.holds

    async def look(self, mirrored: int) -> None:
        self.mirrored, self.end = mirrored, max(mirrored, await self._stores.record.end())
        await self.subjects.read_keys(self._stores.keys)

    async def advance(self, until: int) -> AsyncGenerator[list[Projected]]:
        """Checks the entries up to this sequence, and gives those that can be read."""
        logged = min(until, await self._stores.record.end())
        async for raws in self._stores.record.batches(after=self.reached, until=logged):
            batch = [await self._stores.whole(raw) for raw in raws]
            marks = [Mark(each.sequence, each.subject, number_in(each.data), hash_of(each.data)) for each in batch]
            await self._differences.compare(marks, min(marks[-1].sequence, self.mirrored))
            self._seals.follow(marks)
            for mark in marks:
                self._note_gap(mark.sequence)
                self._last = self.reached = mark.sequence
            self._progress(self.reached, self.end)
            self.attachments.note(found := self._chains.follow(batch))
            yield found
            await asyncio.sleep(0)
        await self._differences.compare([], min(until, self.mirrored))
        self._note_gap(logged + 1)
        self.reached = max(self.reached, until)

    async def pass_over(self, until: int) -> None:
        async for _ in self.advance(until):
            pass

    async def report(self) -> Report:
        """What is amiss, given that the walk has come to the record's end."""
        self._seals.end()
        own = self._own.model_copy(deep=True)
        async for finding in self._seals.findings(self._last):
            own.add(finding)
        for gap in self._gaps:
            if gap.start > own.sealed:
                message = f"It is gone{f', with the {len(gap) - 1} after it' if len(gap) > 1 else ''}."
                own.add(Finding(store="log", kind="missing", message=message, sequence=gap.start))
        verdict = Verdict(self._stores, self.subjects, own, has_mirror=self.mirrored > 0)
        report = await verdict.reach(self._differences.told(self._last))
        self.is_mendable = verdict.is_mendable
        return report

    def _note_gap(self, sequence: int) -> None:
        if sequence > self.reached + 1:
            self._gaps = [*self._gaps[-_MOST_GAPS:], range(self.reached + 1, sequence)]
