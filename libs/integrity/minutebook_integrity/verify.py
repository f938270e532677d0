"""Checks everything: the record, its keys and seals, the object store, the mirror and the views."""

from collections.abc import Collection, Iterable

from minutebook_integrity.record_scan import RecordScan
from minutebook_integrity.report import IntegrityFinding, IntegrityReport
from minutebook_integrity.scratch_views import ScratchViews
from minutebook_integrity.seal import Seal
from minutebook_integrity.signing import SigningKeyFile
from minutebook_integrity.stores import RECHECK_SUBJECT, Stores
from minutebook_integrity.view_check import ViewCheck
from minutebook_runtime.progress import ProgressCallback


async def verify(
    stores: Stores,
    progress: ProgressCallback,
    *,
    keys: Collection[str] = (),
    copies: Iterable[Seal] = (),
    views: bool = True,
) -> IntegrityReport:
    """Seals must be signed by one of `keys`: by default, this host's own and its former ones."""
    async with RecordScan.open(stores, progress, keys=keys, copies=copies) as scan:
        unfinished = views and scan.mirrored and await stores.mirror.is_ahead_of_the_views()
        compared = views and scan.mirrored and not unfinished
        disagreements = await _check_views(stores, scan) if compared else []
        await scan.skip_to(scan.end)
        report = await scan.report()
        if not report.first("log", "keys"):
            for finding in disagreements:
                report.add(finding)
        elif views:
            report.notes.append("The views were not compared with a log that is damaged.")
        await scan.attachments.check(report)
    if unfinished:
        report.notes.append("The views were not compared: the projector has yet to make them again after an upgrade.")
    if behind := scan.end - scan.mirrored:
        report.notes.append(f"The last {behind:,} entries were not yet in the mirror or the views.")
    if report.seals and not (keys or SigningKeyFile(stores.settings).trusted):
        report.notes.append("This host has no signing key, so any signer was accepted. Give --public-key.")
    if scan.is_repairable:
        await stores.bus.publish(RECHECK_SUBJECT)
    return report


async def _check_views(stores: Stores, scan: RecordScan) -> list[IntegrityFinding]:
    async with ScratchViews.open(stores.database, lasting=False) as scratch:
        return await ViewCheck(stores, scan, scratch).findings()
