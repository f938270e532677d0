"""Applies the record in batches. The position is saved with the rows, so any number of copies may run, or die."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import aclosing

from sqlalchemy import func
from sqlmodel import select
from sqlmodel.ext.asyncio.session import AsyncSession

from minutebook_events.catalog import TooNew
from minutebook_events.envelope import hash_of
from minutebook_events.errors import Refusal
from minutebook_log import Log
from minutebook_log.service import stop
from minutebook_log.stream import Stored
from minutebook_migrations import upgrade
from minutebook_projector import rows
from minutebook_settings import ConfigError
from minutebook_views.database import MOVED, Database, backend_of
from minutebook_views.tables import Position

logger = logging.getLogger(__name__)

_FIRST_TURN, _LONGEST_TURN, _SECONDS_PER_BYTE = 3.0, 24.0, 5e-6
_DIVERGED = "The log is shorter than its mirror in Postgres, or differs from it. The mirror is kept as it is."


class Projector:
    def __init__(self, log: Log, database: Database) -> None:
        self._log, self._database = log, database
        self._rivals_turn = _FIRST_TURN
        self.following = False
        self.fault: str | None = None

    async def follow(self) -> None:
        """Returns, or raises Refusal, whenever it should start again from the saved position."""
        try:
            await upgrade(self._database)
            await self._follow_from(await self._checked_position())
        except TooNew as error:
            raise ConfigError(str(error)) from None
        finally:
            self.following = False

    async def _checked_position(self) -> Position:
        async with self._database.transaction() as session:
            position = await session.get_one(Position, 1)
        last = await self._log.record.stream.at(position.sequence) if position.hash else None
        self.fault = None if position.hash == (last and hash_of(last.data)) else _DIVERGED
        if self.fault:
            raise Refusal("unavailable", self.fault)
        return position

    async def _follow_from(self, position: Position) -> None:
        reached, connections = position.sequence, self._log.bus.client.stats["reconnects"]
        self.following = True
        async with aclosing(self._log.record.stream.scan(">", after=reached)) as batches:
            async for batch in batches:
                # NATS may have come back with less than it had. So may Postgres, which a quiet moment also checks.
                if self._log.bus.client.stats["reconnects"] != connections or not await self._apply(batch, reached):
                    return
                reached = batch[-1].sequence if batch else reached

    async def _apply(self, batch: Sequence[Stored], reached: int) -> bool:
        projected = [await self._opened(stored) for stored in batch]
        async with self._database.transaction() as session:
            position = await (self._locked_position(session, batch) if batch else session.get_one(Position, 1))
            if position.sequence < reached:
                return False
            if fresh := [entry for entry in projected if entry.stored.sequence > position.sequence]:
                await rows.write(session, fresh)
                position.sequence, position.hash = fresh[-1].stored.sequence, fresh[-1].entry.hash
                await session.exec(select(func.pg_notify(MOVED, "")))
        return True

    async def _locked_position(self, session: AsyncSession, batch: Sequence[Stored]) -> Position:
        """A rival that was paused, or whose host vanished, would keep the lock for ever, so it is thrown out."""
        patience = self._rivals_turn + _SECONDS_PER_BYTE * sum(len(stored.data) for stored in batch)
        evicting = asyncio.create_task(self._evict_rival(await backend_of(session), patience))
        try:
            return await session.get_one(Position, 1, with_for_update=True)
        finally:
            await stop(evicting)

    async def _evict_rival(self, backend: int, patience: float) -> None:
        await asyncio.sleep(patience)
        logger.warning("Another projector has held the position for %.0f s. Ending its transaction.", patience)
        self._rivals_turn = min(2 * self._rivals_turn, _LONGEST_TURN)  # It may only be slow.
        await self._database.end_blockers_of(backend)

    async def _opened(self, stored: Stored) -> rows.Projected:
        key = await self._log.keys.get(stored.subject)
        return rows.Projected(stored, await self._log.record.entry(stored), key.secret if key else None)
