"""Makes fresh views beside the old ones, then swaps them in one transaction. Until then, a crash changes nothing."""

import time

import asyncpg

from minutebook_audit.integrity.fold import fold
from minutebook_audit.integrity.inspection import Inspection
from minutebook_audit.integrity.scratch import Scratch
from minutebook_audit.integrity.stores import Stores
from minutebook_audit.progress import Progress
from minutebook_events.base import Value
from minutebook_events.errors import Refusal
from minutebook_migrations import upgrade
from minutebook_views.bulk import Connection
from minutebook_views.database import MOVED
from minutebook_views.purging import DROPPED_TABLES, owe_purge

_TRIES = 30
_REFUSED = "the views and the mirror are kept as they are"
# A waiting projector ends the transaction of whoever keeps it waiting for three seconds.
_OUSTED = (asyncpg.LockNotAvailableError, asyncpg.DeadlockDetectedError, asyncpg.AdminShutdownError)


class Rebuilt(Value):
    entries: int
    events: int
    seconds: float


async def rebuild(stores: Stores, progress: Progress) -> Rebuilt:
    began = time.monotonic()
    await upgrade(stores.database)
    async with (
        Inspection.open(stores, progress) as inspection,
        Scratch.open(stores.database, lasting=True) as scratch,
    ):
        await fold(inspection, inspection.end, scratch)
        (report := await inspection.report()).refuse_if_damaged(_REFUSED)
        await scratch.finish()
        for _ in range(_TRIES):
            await _catch_up(inspection, scratch, (await stores.mirror.position())[0])
            if await _switched(stores, inspection, scratch):
                return Rebuilt(entries=report.entries, events=report.events, seconds=round(time.monotonic() - began, 2))
    raise Refusal("unavailable", "A long query keeps the views in use, so they were not replaced.", retry_after=60)


async def _catch_up(inspection: Inspection, scratch: Scratch, mirrored: int) -> None:
    await inspection.look(mirrored)
    await fold(inspection, inspection.end, scratch)
    if inspection.has_found_damage:
        (await inspection.report()).refuse_if_damaged(_REFUSED)


async def _switched(stores: Stores, inspection: Inspection, scratch: Scratch) -> bool:
    """Readers and projectors all begin with the position, so whoever has that alone has the rest."""
    async with stores.database.own() as connection:
        try:
            await connection.execute("begin; set local lock_timeout = '2s'")
            if inspection.mirrored or await connection.fetchval("select to_regclass('position') is not null"):
                await connection.execute("lock table position")
                mirrored = await connection.fetchval("select mirrored from position") if inspection.mirrored else 0
                await _catch_up(inspection, scratch, mirrored or 0)
            await _swap(connection, scratch)
        except (*_OUSTED, asyncpg.InterfaceError, asyncpg.ConnectionDoesNotExistError):
            return False
        await connection.execute("commit")
    return True


async def _swap(connection: Connection, scratch: Scratch) -> None:
    tables = set(scratch.tables) - {"alembic_version"}
    await connection.execute(f"drop table if exists {', '.join(f'{scratch.live}.{table}' for table in tables)}")
    for table in (*tables, *await scratch.partitions(connection)):
        await connection.execute(f"alter table {scratch.schema}.{table} set schema {scratch.live}")
    await owe_purge(connection, [DROPPED_TABLES])
    await connection.execute("select pg_notify($1, '')", MOVED)
