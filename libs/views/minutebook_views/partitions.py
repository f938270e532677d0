"""The tables that hold text or keys are partitioned, so that any one chat is in a piece small enough to rewrite.

Most are partitioned by the age of the chat. New chats then share one partition, and so do those that expire together,
however large the store is. Keys and people's names are small and are looked up by id, so those go by a hash of it.
So do files and collections.
"""

import re
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from minutebook_views.bulk import Connection
from minutebook_views.collections.tables import CHUNK_TABLES
from minutebook_views.search_index import WITH_WORD_INDEX

AGE = "first_sequence"
_KINDS = {"collections": "collection.", **dict.fromkeys(("files", "file_places", *CHUNK_TABLES), "file.")}
"""The tables that hold only one kind of subject."""
PARTITIONED_BY = {
    "content_keys": "subject",
    "chat_people": "chat_id",
    "chats": AGE,
    "chat_extras": AGE,
    "messages": AGE,
    "unshown_texts": AGE,
    **dict.fromkeys(_KINDS, "subject"),
}
LARGEST, MOST_PARTITIONS = 32 * 2**20, 256
LARGEST_UNINDEXED = 8 * 2**20
"""A table this small is quickly read whole, and an index of its words would be about as large as its text."""
END_OF_TIME = 2**62
"""The upper bound of the partition that takes new chats."""

_PARTITIONS = """
    select oid::regclass::text, pg_get_expr(relpartbound, oid), pg_total_relation_size(oid),
        to_regclass(oid::regclass::text || '_by_word')::text
    from pg_inherits join pg_class on oid = inhrelid where inhparent = to_regclass($1)
"""


class AgeRange(NamedTuple):
    """The chats whose first entry's sequence is at least `start`, and under `stop`."""

    start: int
    stop: int

    def __str__(self) -> str:
        return f"for values from ({self.start}) to ({self.stop})"

    def holds(self, column: str) -> str:
        """A SQL condition. The planner leaves out the partitions that lie outside it."""
        return f"{column} >= {self.start:d} and {column} < {self.stop:d}"


class HashShare(NamedTuple):
    modulus: int
    remainder: int

    def __str__(self) -> str:
        return f"for values with (modulus {self.modulus}, remainder {self.remainder})"


class Partition(NamedTuple):
    table: str
    name: str
    bound: AgeRange | HashShare
    size: int
    word_index: str | None

    @property
    def needs_word_index(self) -> bool:
        is_whole_table = self.bound == AgeRange(0, END_OF_TIME)
        return self.table in WITH_WORD_INDEX and not (is_whole_table and self.size <= LARGEST_UNINDEXED)

    @property
    def lacks_word_index(self) -> bool:
        return self.needs_word_index and not self.word_index

    async def holds_any(self, connection: Connection, keys: Sequence[Any]) -> bool:
        """`keys` are values of the column that the table is partitioned by."""
        if isinstance(bound := self.bound, AgeRange):
            return any(bound.start <= key < bound.stop for key in keys)
        fits = f"satisfies_hash_partition('{self.table}'::regclass, {bound.modulus}, {bound.remainder}, key)"
        return bool(await connection.fetchval(f"select bool_or({fits}) from unnest($1::text[]) key", keys))


class Rewrite(NamedTuple):
    """Partitions of one table, and the bounds of those that are to take their place."""

    old: Sequence[Partition]
    bounds: Sequence[AgeRange | HashShare]

    @property
    def table(self) -> str:
        return self.old[0].table


async def partitions_of(connection: Connection, table: str, schema: str | None = None) -> list[Partition]:
    """Lists a table's partitions, in the order of their bounds. One that is being dropped has none, and is left out."""
    found = []
    for name, bound, size, word_index in await connection.fetch(_PARTITIONS, f"{schema}.{table}" if schema else table):
        if bound:
            kind = HashShare if "modulus" in bound else AgeRange
            found.append(Partition(table, name, kind(*map(int, re.findall(r"\d+", bound))), size or 0, word_index))
    return sorted(found, key=lambda each: each.bound)


async def all_partitions(connection: Connection) -> list[Partition]:
    return [partition for table in PARTITIONED_BY for partition in await partitions_of(connection, table)]


async def partition_keys(connection: Connection, table: str, subjects: Collection[str]) -> list[Any]:
    """What the table's partitioning column holds in these subjects' rows."""
    if PARTITIONED_BY[table] == "subject":
        return [subject for subject in subjects if subject.startswith(_KINDS.get(table, ""))]
    chat_ids = [subject.removeprefix("chat.") for subject in subjects if subject.startswith("chat.")]
    if PARTITIONED_BY[table] != AGE:
        return chat_ids
    return list((await first_sequences(connection, chat_ids)).values())


async def first_sequences(connection: Connection, chat_ids: Collection[str]) -> dict[str, int]:
    """Maps chats' ids to the sequences of their first entries, under which their rows are kept."""
    statement = "select chat_id, sequence from chat_facts where chat_id = any($1)"
    return dict(map(tuple, await connection.fetch(statement, list(chat_ids))))


async def next_rewrite(connection: Connection) -> Rewrite | None:
    """Finds a partition that is too large or lacks its index of words, or two that should be merged."""
    for table in PARTITIONED_BY:
        partitions = await partitions_of(connection, table)
        # Splitting stops at twice the size of the pairs that are merged, so that the two never undo each other.
        crowded = 4 * sum(each.size for each in partitions) // MOST_PARTITIONS
        for each in partitions:
            bounds = await _pieces(connection, each, max(2 * LARGEST, crowded))
            if len(bounds) > 1 or each.lacks_word_index:
                return Rewrite([each], bounds)
        if PARTITIONED_BY[table] == AGE and len(partitions) > 2:
            older, newer = min(pairwise(partitions[:-1]), key=lambda pair: pair[0].size + pair[1].size)
            if len(partitions) > MOST_PARTITIONS or older.size + newer.size < LARGEST // 2:
                return Rewrite([older, newer], [AgeRange(older.bound[0], newer.bound[1])])
    return None


async def _pieces(connection: Connection, old: Partition, largest_closed: int) -> Sequence[AgeRange | HashShare]:
    """The bounds of what should take a partition's place: just its own, unless it is too large."""
    if isinstance(bound := old.bound, HashShare):  # Postgres requires each modulus to be a multiple of the smaller.
        pieces = min(1 << (max(old.size - 1, 0) // LARGEST).bit_length(), max(MOST_PARTITIONS // bound.modulus, 1))
        modulus = bound.modulus * pieces
        return [HashShare(modulus, remainder) for remainder in range(bound.remainder, modulus, bound.modulus)]
    is_open = bound.stop == END_OF_TIME
    if old.size <= (LARGEST if is_open else largest_closed):
        return [bound]
    [(oldest, newest)] = await connection.fetch(f"select min({AGE}), max({AGE}) from {old.name}")
    if oldest is None:
        return [bound]
    pieces = min(2 * old.size // largest_closed, MOST_PARTITIONS // 2)
    cuts = {oldest + (newest + 1 - oldest) * piece // pieces for piece in range(1, pieces)} - {oldest}
    edges = sorted({*bound, *cuts, *([newest + 1] if is_open else [])})
    return [AgeRange(*pair) for pair in pairwise(edges)]
