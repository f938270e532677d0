"""The tables that hold text or keys are split by hash, so that any one chat is in a piece small enough to rewrite."""

import asyncio
import re
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from secrets import token_hex
from typing import NamedTuple

import asyncpg

from minutebook_events.errors import Refusal
from minutebook_views.bulk import Connection
from minutebook_views.database import Database

PARTITIONED_BY = {
    "content_keys": "subject",
    "chats": "id",
    "chat_people": "chat_id",
    "chat_extras": "chat_id",
    "messages": "chat_id",
    "unshown_texts": "chat_id",
    "texts": "chat_id",
}
_WITH_WORD_INDEX = ("texts", "unshown_texts")
"""Each partition has its own trigram index of `words`, and its table none, so that one can do without for a while."""
LARGEST, MOST_PARTITIONS = 32 * 2**20, 256

_LOCK = 0x72657772697465  # "rewrite"
_DRAFT = "minutebook_draft"
_LOCK_WAITS = (0.25, 0.5, 1.0, *[2.0] * 10)  # Under the 3 s after which a waiting projector ends its blocker.
# A process that is paused must not keep the lock.
_SESSION = """
    set idle_session_timeout = '10s'; set idle_in_transaction_session_timeout = '3s'; set statement_timeout = 0;
    set maintenance_work_mem = '128MB'; set jit = off
"""
_PARTITIONS = """
    select oid::regclass::text, pg_get_expr(relpartbound, oid), pg_total_relation_size(oid),
        to_regclass(oid::regclass::text || '_by_word')::text
    from pg_inherits join pg_class on oid = inhrelid where inhparent = to_regclass($1)
"""
_UNSAMPLED = "select attname from pg_attribute where attrelid = $1::text::regclass and attnum > 0 and attstattarget = 0"
_CHANGED_SINCE = """
    select subject from entries where sequence > $1 and sequence <= (select sequence from position)
    union select 'system'
"""


class Partition(NamedTuple):
    table: str
    name: str
    modulus: int
    remainder: int
    size: int
    word_index: str | None

    @property
    def pieces(self) -> int:
        """How many partitions should take its place: a power of two, as Postgres requires of them all."""
        return min(1 << (max(self.size - 1, 0) // LARGEST).bit_length(), MOST_PARTITIONS // self.modulus)

    @property
    def needs_rewrite(self) -> bool:
        return self.pieces > 1 or (self.table in _WITH_WORD_INDEX and not self.word_index)

    async def holds_any(self, connection: Connection, subjects: Collection[str]) -> bool:
        fits = f"satisfies_hash_partition('{self.table}'::regclass, {self.modulus}, {self.remainder}, key)"
        keys = _keys_of(self.table, subjects)
        return bool(await connection.fetchval(f"select bool_or({fits}) from unnest($1::text[]) key", keys))


async def partitions_of(connection: Connection, table: str, schema: str | None = None) -> list[Partition]:
    """Lists a table's partitions. One that is being dropped has no bound, and is left out."""
    rows = await connection.fetch(_PARTITIONS, f"{schema}.{table}" if schema else table)
    return [_partition(table, *row) for row in rows if row[1]]


def _partition(table: str, name: str, bound: str, size: int | None, word_index: str | None) -> Partition:
    modulus, remainder = map(int, re.findall(r"\d+", bound))
    return Partition(table, name, modulus, remainder, size or 0, word_index)


async def all_partitions(connection: Connection) -> list[Partition]:
    return [partition for table in PARTITIONED_BY for partition in await partitions_of(connection, table)]


@asynccontextmanager
async def rewriting(database: Database) -> AsyncIterator[Connection]:
    """The one connection that may rewrite partitions. It waits for any other, and drops what a dead one left."""
    async with database.dedicated_connection() as connection:
        await connection.execute(_SESSION)
        await connection.execute("select pg_advisory_lock($1)", _LOCK)
        await connection.execute(f"drop table if exists {_DRAFT}")
        yield connection


async def maintain_one_partition(database: Database) -> bool:
    """Rewrites one partition that is too large, or lacks its index of words. Returns whether there was one."""
    async with database.asyncpg_connection() as connection:
        due = [each for each in await all_partitions(connection) if each.needs_rewrite]
    if due:
        async with rewriting(database) as connection:
            name = max(due, key=lambda each: each.size).name
            for partition in (each for each in await all_partitions(connection) if each.name == name):
                await rewrite(connection, partition, partition.pieces)
    return bool(due)


async def merge_pending_words(database: Database) -> None:
    """Merges each GIN index's pending list into the index.

    Every search reads all those lists, so they are kept short.
    """
    async with database.asyncpg_connection() as connection:
        for name in filter(None, [each.word_index for each in await all_partitions(connection)]):
            await connection.execute("select gin_clean_pending_list(to_regclass($1))", name)


async def rewrite(connection: Connection, old: Partition, pieces: int, *, with_word_index: bool = True) -> None:
    """Copies a partition's live rows to new files, and drops the old.

    Readers and the projector wait only for the switch.

    `VACUUM FULL` would stop them both throughout, and would keep whatever an older snapshot can still see.
    """
    bounds = await _create_draft(connection, old, pieces)
    copied = await connection.fetchval("select sequence from position")
    await connection.execute(f"insert into {_DRAFT} select * from {old.name}")
    for name in bounds if with_word_index and old.table in _WITH_WORD_INDEX else ():
        await connection.execute(f"create index {name}_by_word on {name} using gin (words public.gin_trgm_ops)")
    await connection.execute(f"analyze {', '.join(bounds)}")
    for seconds in _LOCK_WAITS:
        copied = await _catch_up(connection, old, copied)
        with suppress(asyncpg.LockNotAvailableError, asyncpg.DeadlockDetectedError):
            async with connection.transaction():
                await connection.execute(f"set local lock_timeout = '{seconds}s'; lock table position")
                await _catch_up(connection, old, copied)
                await _switch(connection, old, bounds)
            return
        await asyncio.sleep(2 * seconds)
    await connection.execute(f"drop table {_DRAFT}")
    raise Refusal("unavailable", f"A long transaction keeps the table {old.table} from being rewritten.")


async def _create_draft(connection: Connection, old: Partition, pieces: int) -> dict[str, str]:
    """Creates the new partitions, and returns their bounds by name.

    They are committed while empty, so a crash leaves no orphaned files.
    """
    modulus = old.modulus * pieces
    bounds = {
        f"{old.table}_{token_hex(4)}": f"for values with (modulus {modulus}, remainder {remainder})"
        for remainder in range(old.remainder, modulus, old.modulus)
    }
    unsampled = [name for (name,) in await connection.fetch(_UNSAMPLED, old.table)]
    statements = [
        f"create table {_DRAFT} (like {old.table} including all) partition by hash ({PARTITIONED_BY[old.table]})",
        *(f"create table {name} partition of {_DRAFT} {bound}" for name, bound in bounds.items()),
        *(f"alter table {_DRAFT} alter column {column} set statistics 0" for column in unsampled),
    ]
    await connection.execute("; ".join(statements))
    return bounds


async def _catch_up(connection: Connection, old: Partition, copied: int) -> int:
    """Copies again the rows of subjects that changed since sequence `copied`. Returns the sequence reached."""
    reached: int = await connection.fetchval("select sequence from position")
    keys = _keys_of(old.table, [subject for (subject,) in await connection.fetch(_CHANGED_SINCE, copied)])
    changed = f"where {PARTITIONED_BY[old.table]} = any($1)"
    await connection.execute(f"delete from {_DRAFT} {changed}", keys)
    await connection.execute(f"insert into {_DRAFT} select * from {old.name} {changed}", keys)
    return reached


async def _switch(connection: Connection, old: Partition, bounds: dict[str, str]) -> None:
    statements = [
        f"drop table {old.name}",
        *(f"alter table {_DRAFT} detach partition {name}" for name in bounds),
        *(f"alter table {old.table} attach partition {name} {bound}" for name, bound in bounds.items()),
        f"drop table {_DRAFT}",
    ]
    await connection.execute("; ".join(statements))


def _keys_of(table: str, subjects: Collection[str]) -> list[str]:
    if PARTITIONED_BY[table] == "subject":
        return list(subjects)
    return [subject.removeprefix("chat.") for subject in subjects if subject.startswith("chat.")]
