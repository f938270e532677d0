"""Checks everything: the record, its keys and seals, the object store, the mirror and the views."""

from collections.abc import Collection, Iterable

from minutebook_audit.integrity.inspection import Inspection
from minutebook_audit.integrity.report import Finding, Report
from minutebook_audit.integrity.scratch import Scratch
from minutebook_audit.integrity.seal import Seal
from minutebook_audit.integrity.signing import Keyholder
from minutebook_audit.integrity.stores import LOOK_AGAIN, Stores
from minutebook_audit.integrity.view_check import ViewCheck
from minutebook_audit.progress import Progress


async def verify(
    stores: Stores, progress: Progress, *, keys: Collection[str] = (), copies: Iterable[Seal] = (), views: bool = True
) -> Report:
    """Seals must be signed by one of `keys`: by default, this host's own and its former ones."""
    async with Inspection.open(stores, progress, keys=keys, copies=copies) as inspection:
        unfinished = views and inspection.mirrored and await stores.mirror.is_ahead_of_the_views()
        compared = views and inspection.mirrored and not unfinished
        disagreements = await _check_views(stores, inspection) if compared else []
        await inspection.pass_over(inspection.end)
        report = await inspection.report()
        if not report.first("log", "keys"):
            for finding in disagreements:
                report.add(finding)
        elif views:
            report.notes.append("The views were not compared with a log that is damaged.")
        await inspection.attachments.check(report)
    if unfinished:
        report.notes.append("The views were not compared: the projector has yet to make them again after an upgrade.")
    if behind := inspection.end - inspection.mirrored:
        report.notes.append(f"The last {behind:,} entries were not yet in the mirror or the views.")
    if report.seals and not (keys or Keyholder(stores.settings).trusted):
        report.notes.append("This host has no signing key, so any signer was accepted. Give --public-key.")
    if inspection.is_mendable:
        await stores.bus.tell(LOOK_AGAIN)
    return report


async def _check_views(stores: Stores, inspection: Inspection) -> list[Finding]:
    async with Scratch.open(stores.database, lasting=False) as scratch:
        return await ViewCheck(stores, inspection, scratch).findings()
