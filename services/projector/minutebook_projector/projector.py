"""Applies the record in batches. The position is saved with the rows, so any number of copies may run, or die."""

from collections.abc import Sequence
from contextlib import aclosing

from sqlalchemy import func
from sqlmodel import select

from minutebook_events.catalog import TooNew
from minutebook_events.envelope import hash_of
from minutebook_events.errors import Refusal
from minutebook_log import Log
from minutebook_log.mapper import decode_entry
from minutebook_log.stream import Stored
from minutebook_migrations import upgrade
from minutebook_projector import rows
from minutebook_settings import ConfigError
from minutebook_views.database import MOVED, Database
from minutebook_views.tables import Position

_DIVERGED = "The log is shorter than its mirror in Postgres, or differs from it. The mirror is kept as it is."


class Projector:
    def __init__(self, log: Log, database: Database) -> None:
        self._log, self._database = log, database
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
            position = await session.get_one(Position, 1, with_for_update=bool(batch))
            if position.sequence < reached:
                return False
            if fresh := [entry for entry in projected if entry.stored.sequence > position.sequence]:
                await rows.write(session, fresh)
                position.sequence, position.hash = fresh[-1].stored.sequence, fresh[-1].entry.hash
                await session.exec(select(func.pg_notify(MOVED, "")))
        return True

    async def _opened(self, stored: Stored) -> rows.Projected:
        key = await self._log.keys.get(stored.subject)
        return rows.Projected(stored, decode_entry(stored.subject, stored.data, key), key.secret if key else None)
