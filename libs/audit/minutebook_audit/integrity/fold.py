"""Folds an inspection's entries into scratch views, exactly as the projector would."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing

from sqlmodel.ext.asyncio.session import AsyncSession

from minutebook_audit.integrity.inspection import Inspection
from minutebook_audit.integrity.mirror import SYSTEM, Mirror
from minutebook_audit.integrity.scratch import Scratch
from minutebook_audit.projection.rows import Draft, Projected
from minutebook_log.service import stop
from minutebook_views.tables import Position

_BATCH_BYTES, _AHEAD_BYTES = 2**20, 3 * 2**20


async def fold(inspection: Inspection, until: int, scratch: Scratch) -> None:
    async def commit(batch: Draft) -> None:
        async with scratch.database.transaction() as session:
            await _write(session, batch)

    await _overlapped(_batches(inspection, until), commit)
    if secret := inspection.subjects.get(SYSTEM).secret:
        await Mirror(scratch.database).keep_key(SYSTEM, secret)


async def fold_within(inspection: Inspection, until: int, session: AsyncSession) -> None:
    async for batch in _batches(inspection, until):
        await _write(session, batch)


async def _batches(inspection: Inspection, until: int) -> AsyncGenerator[Draft]:
    """After any damage the walk goes on alone, since the rules need not make sense of what follows."""
    batch, size = list[Projected](), 0
    async for found in inspection.advance(until):
        if inspection.has_found_damage:
            batch = []
            continue
        batch += found
        if (size := size + sum(len(each.stored.data) for each in found)) >= _BATCH_BYTES:
            yield await Draft.of(batch, inspection.subjects.get(SYSTEM).secret)
            batch, size = [], 0
    if batch:
        yield await Draft.of(batch, inspection.subjects.get(SYSTEM).secret)


async def _overlapped(drafts: AsyncGenerator[Draft], write: Callable[[Draft], Awaitable[None]]) -> None:
    """Postgres takes the batches in order, while the next few are drafted."""

    async def in_turn(previous: Awaitable[None], draft: Draft) -> None:
        await previous
        await write(draft)

    last, unwritten = asyncio.ensure_future(asyncio.sleep(0)), deque[tuple[asyncio.Task[None], int]]()
    try:
        async with aclosing(drafts):
            async for draft in drafts:
                last = asyncio.ensure_future(in_turn(last, draft))
                unwritten.append((last, sum(len(each.stored.data) for each in draft.batch)))
                while sum(size for _, size in unwritten) > _AHEAD_BYTES:
                    await unwritten.popleft()[0]
        await last
    finally:
        await stop(*(task for task, _ in unwritten))


async def _write(session: AsyncSession, draft: Draft) -> None:
    position = await session.get_one(Position, 1)
    await draft.write(session)
    position.move_to(draft.batch[-1].stored.sequence, draft.batch[-1].entry.hash)
    await session.flush()
