"""Folds an inspection's entries into scratch views, exactly as the projector would."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing

from sqlmodel.ext.asyncio.session import AsyncSession

from minutebook_audit.integrity.chains import Opened
from minutebook_audit.integrity.inspection import Inspection
from minutebook_audit.integrity.mirror import SYSTEM, Mirror
from minutebook_audit.integrity.scratch import Scratch
from minutebook_audit.projection import rows
from minutebook_log.service import stop
from minutebook_views.tables import Position

_BATCH, _BATCH_BYTES = 1500, 2**21


async def fold(inspection: Inspection, until: int, scratch: Scratch) -> None:
    async def commit(batch: Sequence[Opened]) -> None:
        async with scratch.database.transaction() as session:
            await _write(session, batch)

    await _overlapped(_batches(inspection, until), commit)
    if secret := inspection.ledger.get(SYSTEM).secret:
        await Mirror(scratch.database).keep_key(SYSTEM, secret)


async def fold_within(inspection: Inspection, until: int, session: AsyncSession) -> None:
    async for batch in _batches(inspection, until):
        await _write(session, batch)


async def _batches(inspection: Inspection, until: int) -> AsyncGenerator[list[Opened]]:
    """After any damage the walk goes on alone, since the rules need not make sense of what follows."""
    batch, size = list[Opened](), 0
    async for found in inspection.advance(until):
        if inspection.has_found_damage:
            batch = []
            continue
        batch += found
        if (size := size + sum(len(each.stored.data) for each in found)) >= _BATCH_BYTES or len(batch) >= _BATCH:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


async def _overlapped(
    batches: AsyncGenerator[list[Opened]], write: Callable[[Sequence[Opened]], Awaitable[None]]
) -> None:
    """Postgres works on one batch while the next is read."""
    writing = asyncio.ensure_future(asyncio.sleep(0))
    try:
        async with aclosing(batches):
            async for batch in batches:
                await writing
                writing = asyncio.ensure_future(write(batch))
        await writing
    finally:
        await stop(writing)


async def _write(session: AsyncSession, batch: Sequence[Opened]) -> None:
    position = await session.get_one(Position, 1)
    await rows.write(session, [rows.Projected(*each) for each in batch])
    position.sequence, position.hash = batch[-1].stored.sequence, batch[-1].entry.hash
    await session.flush()
