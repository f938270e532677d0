"""Mends the log from its mirror, which it only reads. It can be run again after a crash at any point."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress

from pydantic import BaseModel

from minutebook_audit.integrity.chains import Chains, is_tombstone, readable
from minutebook_audit.integrity.fallback import REVIEW_EVERY
from minutebook_audit.integrity.inspection import Inspection
from minutebook_audit.integrity.mirror import Mark
from minutebook_audit.integrity.refill import Refill
from minutebook_audit.integrity.report import Report
from minutebook_audit.integrity.salvage import Salvage
from minutebook_audit.integrity.seal_check import SealCheck
from minutebook_audit.integrity.sealer import Sealer
from minutebook_audit.integrity.signing import Keyholder
from minutebook_audit.integrity.stores import LOOK_AGAIN, Stores
from minutebook_audit.integrity.subjects import KnownSubjects
from minutebook_audit.integrity.verify import verify
from minutebook_audit.integrity.witness import Witness
from minutebook_audit.progress import Progress
from minutebook_events.envelope import hash_of
from minutebook_events.errors import Refusal
from minutebook_log.layout import prepare
from minutebook_log.stream import Stream
from minutebook_migrations import upgrade

_RECOVERY_WAIT = 60.0
_LOCK = 0x726570616972  # "repair"


class Repaired(BaseModel):
    """Of the entries that only the log had, some are `kept`, of which some `moved` to a new sequence."""

    keys: int = 0
    entries: int = 0
    kept: int = 0
    moved: int = 0
    set_aside: int = 0
    report: Report = Report()


async def repair(stores: Stores, progress: Progress, *, accept_loss: bool = False) -> Repaired:
    """With `accept_loss`, what the mirror cannot give back is given up, and the seals begin again."""
    done = Repaired()
    await stores.log.roster.listen()
    await upgrade(stores.database)
    await prepare(stores.bus, stores.settings.nats, update=False)
    async with _alone(stores):
        done.keys = await _mend_keys(stores)
        report = await _inspected(stores, progress)
        if report.first("log"):
            await _mend_record(stores, progress, done, accept_loss=accept_loss)
        if report.first("log") or (accept_loss and report.first("seals")):
            await _seal(stores, restarts=accept_loss)
    await stores.bus.tell(LOOK_AGAIN)
    done.report = await verify(stores, progress, views=False)
    if (done.keys or report.first("log")) and not done.report.first("log", "keys"):
        await _until_writes_are_taken(stores)
    return done


async def _until_writes_are_taken(stores: Stores) -> None:
    """A projector must first compare the log with the mirror again, and the gateways must hear of it."""
    if not (roster := stores.log.roster).present("projector"):
        return
    with suppress(TimeoutError):
        async with asyncio.timeout(_RECOVERY_WAIT):
            while any(service.fault for service in await roster.roll_call()):
                pass
            await asyncio.sleep(1.5 * REVIEW_EVERY)


@asynccontextmanager
async def _alone(stores: Stores) -> AsyncIterator[None]:
    async with stores.database.own() as connection:
        if not await connection.fetchval("select pg_try_advisory_lock($1)", _LOCK):
            raise Refusal("conflict", "Another repair is running.")
        yield


async def _inspected(stores: Stores, progress: Progress) -> Report:
    async with Inspection.open(stores, progress) as inspection:
        await inspection.pass_over(inspection.end)
        report = await inspection.report()
        await _destroy_erased_keys(stores, inspection.subjects)
        return report


async def _mend_keys(stores: Stores) -> int:
    mended, stream = 0, Stream(stores.bus, "keys")
    with closing(KnownSubjects()) as subjects:
        await subjects.read_keys(stores.keys)
        async for page in stores.mirror.keys():
            for subject, secret in page:
                if subjects.get(subject).secret != secret and await _should_have(stores, subject, secret):
                    await stream.append(subject, secret, after=await stream.last_sequence(subject))
                    mended += 1
    return mended


async def _should_have(stores: Stores, subject: str, secret: bytes) -> bool:
    """Never a key of which there is any sign that it was erased."""
    held, logged = await stores.keys.last(subject), await stores.record.last(subject)
    lasts = (await stores.mirror.last(subject), logged and await stores.whole(logged))
    if (held and held.data in (b"", secret)) or any(last and is_tombstone(last) for last in lasts):
        return False
    return all(readable(first, secret) for first in await stores.mirror.following(subject, 0, 1))


async def _destroy_erased_keys(stores: Stores, subjects: KnownSubjects) -> None:
    """An older copy of NATS may have brought them back."""
    for known in subjects.erased_with_keys():
        await stores.log.keys.destroy(known.subject)


async def _mend_record(stores: Stores, progress: Progress, done: Repaired, *, accept_loss: bool) -> None:
    refill = Refill(stores.bus, stores.settings.nats, "record")
    with closing(KnownSubjects()) as subjects:
        checked = await _check_mirror(stores, subjects, progress, accept_loss=accept_loss)
        await refill.fence()
        await stores.bus.tell(LOOK_AGAIN)
        await subjects.read_keys(stores.keys)
        salvage = Salvage(stores, subjects, checked)
        await salvage.gather()
        await refill.empty()
        async for batch in stores.mirror.entries(0, checked):
            for stored in batch:
                await refill.add(stored)
            done.entries += len(batch)
            progress(refill.sequence, checked)
        async for stored in salvage.sound():
            await refill.add(stored)
        await refill.finish()
        await salvage.settle()
        await _destroy_erased_keys(stores, subjects)
    done.kept, done.moved, done.set_aside = salvage.kept, salvage.moved, salvage.set_aside


async def _check_mirror(stores: Stores, subjects: KnownSubjects, progress: Progress, *, accept_loss: bool) -> int:
    """Nothing is touched unless the mirror is whole, and is all that the seals signed. Gives its last sequence."""
    report = Report()
    chains, seals = (
        Chains(subjects, report),
        SealCheck(stores.bus, subjects, report, Keyholder(stores.settings).trusted),
    )
    await seals.load(Witness(stores.settings).last(), ())
    end, _ = await stores.mirror.position()
    await subjects.read_keys(stores.keys)
    async for batch in stores.mirror.entries(0, end):
        chains.follow(batch)
        seals.follow([Mark(each.sequence, each.subject, None, hash_of(each.data)) for each in batch])
        progress(batch[-1].sequence, end)
    seals.end()
    if finding := report.first("log"):
        raise Refusal("conflict", f"The mirror is damaged too, so nothing was changed. Restore a backup. {finding}")
    if not (seals.holds or accept_loss):
        raise Refusal(
            "conflict",
            "The mirror does not have all that the seals signed, so nothing was changed. "
            "Restore a backup, or accept the loss.",
        )
    return end


async def _seal(stores: Stores, *, restarts: bool) -> None:
    """On a host without the signing key, that is left to the projector."""
    if restarts or Keyholder(stores.settings).public_key:
        await Sealer(stores).seal_as_it_is(restarts=restarts)
