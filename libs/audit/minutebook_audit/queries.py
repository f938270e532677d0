"""Reads the auditors' tables, a page at a time, once they show all that the log has acknowledged."""

from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager
from datetime import datetime
from typing import Any, Literal, NamedTuple

from asyncpg import Record
from pydantic import Field

from minutebook_audit.range_walk import ALL_AGES, walk_ranges
from minutebook_events.audit.custody import Scope
from minutebook_events.audit.erasure import Tombstone
from minutebook_events.base import Value
from minutebook_log import Log
from minutebook_views.audit_filter import AuditFilter
from minutebook_views.bulk import Connection
from minutebook_views.parameters import SqlParameters
from minutebook_views.partitions import AgeRange
from minutebook_views.queries import Views

PAGE = 200

_COUNT = "select count(*) from chat_facts f where {condition}"
_OWNERS = "select distinct account_id from chat_facts f where {condition}"
_CHATS = """
    select f.*, (select tombstone from tombstones where f.erased and subject = 'chat.' || f.chat_id),
        array(select distinct person_id from chat_people p where p.chat_id = f.chat_id) as person_ids,
        array(select distinct name from chat_people p where p.chat_id = f.chat_id and name is not null) as people
    from (select * from chat_facts f where {condition} order by sequence {order} limit {limit}) f
    order by sequence {order}
"""
_COPIES = """
    with recursive family as (
        select chat_id from chat_facts f where {condition}
        union select c.chat_id from chat_facts c join family on c.origin_id = family.chat_id
    )
    select sequence, chat_id, origin_kind as kind, origin_id as of, account_id
    from chat_facts f join family using (chat_id) where origin_kind <> 'rerun' and not erased and not ({at_any_age})
"""
# A rerun may be reached from two ranges, so those are named, and not counted.
_EXTENT = """
    with recursive family as (
        select chat_id, changed_at, origin_kind from chat_facts f where {condition}
        union select c.chat_id, c.changed_at, c.origin_kind
        from chat_facts c join family on c.origin_id = family.chat_id
        where {with_reruns} and c.origin_kind = 'rerun' and not c.erased
    )
    select count(*) filter (where origin_kind is distinct from 'rerun') as others, max(changed_at) as changed_at,
        array_agg(chat_id) filter (where origin_kind = 'rerun') as reruns
    from family
"""


class Extent(NamedTuple):
    chats: int
    changed_at: datetime | None


class ChatFacts(Value):
    chat_id: str
    sequence: int
    owner: str
    account_id: str
    door: str
    people: tuple[str, ...] = Field(description="Who was behind a shared key.")
    person_ids: tuple[str, ...]
    created_at: datetime
    changed_at: datetime
    hidden: bool
    tombstone: Tombstone | None

    @property
    def scope(self) -> Scope:
        return Scope(chat_id=self.chat_id, account_id=self.account_id, person_ids=self.person_ids, owner=self.owner)


class ChatCopy(Value):
    chat_id: str
    kind: Literal["clone", "fork"]
    of: str
    account_id: str


class AuditQueries:
    def __init__(self, log: Log, views: Views, *, as_of: int | None = None) -> None:
        """Queries wait for the views to reach `as_of`, which is by default the record's end at the first of them."""
        self._log, self.views, self._as_of = log, views, as_of

    async def catch_up(self) -> None:
        self._as_of = await self._log.record.head()
        await self.fetch("select")

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        if self._as_of is None:
            self._as_of = await self._log.record.head()
        async with self.views.connection_as_of(self._as_of) as connection:
            yield connection

    async def fetch(self, statement: str, *parameters: Any) -> list[Record]:
        async with self.connection() as connection:
            return await connection.fetch(statement, *parameters)

    async def count(self, chats: AuditFilter) -> int:
        return sum(count for (count,) in await self._over_all_ages(_COUNT, chats))

    async def extent(self, chats: AuditFilter, *, with_reruns: bool = False) -> Extent:
        rows = await self._over_all_ages(_EXTENT, chats, with_reruns=with_reruns)
        reruns = {id for row in rows for id in row["reruns"] or ()}
        times = (row["changed_at"] for row in rows if row["changed_at"])
        return Extent(sum(row["others"] for row in rows) + len(reruns), max(times, default=None))

    async def owners(self, chats: AuditFilter) -> tuple[str, ...]:
        """Returns the accounts that the chats belong to."""
        return tuple(dict.fromkeys(id for (id,) in await self._over_all_ages(_OWNERS, chats)))

    async def chat(self, chat_id: str) -> ChatFacts | None:
        return next(iter(await self.newest(AuditFilter(chat_ids=(chat_id,)), before=None, limit=1)), None)

    async def newest(self, chats: AuditFilter, *, before: int | None, limit: int) -> list[ChatFacts]:
        found, span = list[ChatFacts](), ALL_AGES if before is None else AgeRange(0, before)
        async with aclosing(self._pages(chats, span, limit, newest_first=True)) as pages:
            async for page in pages:
                if len(found := found + page) >= limit:
                    break
        return found[:limit]

    async def pages(self, chats: AuditFilter) -> AsyncIterator[list[ChatFacts]]:
        """Yields pages of chats, oldest first. Chats that are created meanwhile are left out, so it always ends."""
        async for page in self._pages(chats, AgeRange(0, await self._log.record.head() + 1), PAGE):
            yield page

    async def copies(self, chats: AuditFilter) -> list[ChatCopy]:
        """Returns the chats' clones and forks, recursively, even through a copy that has been erased."""

        def query(ages: AgeRange, given: SqlParameters) -> str:
            return _COPIES.format(condition=chats.condition(given, ages), at_any_age=chats.condition(given))

        rows = {row["sequence"]: row async for _, rows in walk_ranges(self.connection, query, ALL_AGES) for row in rows}
        return [ChatCopy(**{name: rows[at][name] for name in ChatCopy.model_fields}) for at in sorted(rows)]

    async def tombstones(self) -> AsyncIterator[Tombstone]:
        after, statement = 0, "select * from tombstones where sequence > $1 order by sequence limit 1000"
        while rows := await self.fetch(statement, after):
            for row in rows:
                yield Tombstone.model_validate_json(row["tombstone"])
            after = rows[-1]["sequence"]

    async def name_of(self, person_id: str) -> str | None:
        statement = "select name from chat_people where person_id = $1 and name is not null limit 1"
        return next((row["name"] for row in await self.fetch(statement, person_id)), None)

    async def erased_among(self, subjects: Sequence[str]) -> set[str]:
        return {row[0] for row in await self.fetch("select subject from tombstones where subject = any($1)", subjects)}

    async def _over_all_ages(self, statement: str, chats: AuditFilter, **fields: object) -> list[Record]:
        """The rows of every range, for the caller to combine."""

        def query(ages: AgeRange, given: SqlParameters) -> str:
            return statement.format(condition=chats.condition(given, ages), **fields)

        return [row async for _, rows in walk_ranges(self.connection, query, ALL_AGES) for row in rows]

    async def _pages(
        self, chats: AuditFilter, span: AgeRange, limit: int, *, newest_first: bool = False
    ) -> AsyncGenerator[list[ChatFacts]]:
        def query(ages: AgeRange, given: SqlParameters) -> str:
            order = "desc" if newest_first else "asc"
            return _CHATS.format(condition=chats.condition(given, ages), order=order, limit=given(limit))

        async for _, rows in walk_ranges(self.connection, query, span, newest_first=newest_first, limit=limit):
            if rows:
                yield [_chat_facts(**row) for row in rows]


def _chat_facts(tombstone: str | None, **row: Any) -> ChatFacts:
    return ChatFacts(tombstone=Tombstone.model_validate_json(tombstone) if tombstone else None, **row)
