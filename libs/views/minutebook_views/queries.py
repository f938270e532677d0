"""Reads of the views. Each takes the sequence that it must reflect, and waits for the projector to get there."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import NamedTuple

from pydantic_core import from_json
from sqlalchemy import func, text
from sqlmodel import col, select
from sqlmodel.ext.asyncio.session import AsyncSession

from minutebook_events.base import JsonObject
from minutebook_events.chat.state import Chat
from minutebook_events.errors import Refusal
from minutebook_views.bulk import Connection, asyncpg_connection, disable_plan_cache
from minutebook_views.chat_list import ChatLister
from minutebook_views.database import READER_WAITING_CHANNEL, Database
from minutebook_views.partitions import first_sequences
from minutebook_views.search_index import without_nul
from minutebook_views.stored_chats import PACKED_COLUMNS, SUMMARY_COLUMNS, PackedMessage, assemble_chat, summary_fields
from minutebook_views.tables import ActiveReplyRow, PositionRow

QUERY_TIMEOUT = 10.0
_POLL_EVERY = 0.25
_LARGE = 256 * 1024

_CHAT = f"select c.sequence, {SUMMARY_COLUMNS} from chats c where first_sequence = $1"
_MESSAGES = f"""
    select {PACKED_COLUMNS} from messages where first_sequence = $1 and packed is not null order by sequence, place
"""
_ORPHANED_CHATS = """
    select c.id, f.id, f.with_contents from deleted_folders f join chats c on c.folder_id = f.id and not c.hidden
    where $1::text is null or f.owner = $1 limit $2
"""


class OrphanedChat(NamedTuple):
    """A chat that is still in a folder that has been deleted."""

    chat_id: str
    folder_id: str
    with_contents: bool


class ViewsBehind(Refusal):
    def __init__(self, position: int) -> None:
        super().__init__("unavailable", "The views are behind the log. Is the projector running?", retry_after=2)
        self.position = position


class Views:
    """`max_wait` is how many seconds a read waits for the projector."""

    def __init__(self, database: Database, max_wait: float = 10.0) -> None:
        self.database, self._max_wait = database, max_wait

    def with_max_wait(self, seconds: float) -> "Views":
        return Views(self.database, seconds)

    async def position(self) -> int:
        async with self.database.transaction(timeout=QUERY_TIMEOUT) as session:
            return await _position(session)

    async def chat(self, chat_id: str, *, as_of: int) -> tuple[Chat | None, int]:
        """The chat, and the sequence of its last entry."""
        async with self.connection_as_of(as_of) as connection:
            first = (await first_sequences(connection, [chat_id])).get(chat_id, 0)
            if (row := await connection.fetchrow(_CHAT, first)) is None:
                return None, 0
            stored = [PackedMessage(*each) for each in await connection.fetch(_MESSAGES, first)]
            extras = await _extras_of(connection, first)
        build = partial(assemble_chat, summary_fields(row), stored, extras)
        is_large = sum(each.size for each in stored) > _LARGE
        return await asyncio.to_thread(build) if is_large else build(), row["sequence"]

    @asynccontextmanager
    async def listing(self, owner: str, *, as_of: int) -> AsyncIterator[ChatLister]:
        async with self.connection_as_of(as_of) as connection:
            yield ChatLister(connection, owner)

    async def shared_chat_id(self, share_id: str, *, as_of: int) -> str | None:
        async with self.connection_as_of(as_of) as connection:
            statement = "select id from chats where share_id = $1 and not hidden"
            chat_id: str | None = await connection.fetchval(statement, without_nul(share_id))
            return chat_id

    async def orphaned_chats(self, owner: str | None, *, limit: int, as_of: int) -> list[OrphanedChat]:
        """Lists the chats in deleted folders: one owner's or, with no `owner`, everyone's."""
        async with self.connection_as_of(as_of) as connection:
            return [OrphanedChat(*row) for row in await connection.fetch(_ORPHANED_CHATS, owner, limit)]

    async def active_replies(self, owner: str | None, *, as_of: int) -> Sequence[ActiveReplyRow]:
        """Lists the active replies, oldest first: one owner's or, with no `owner`, everyone's."""
        query = select(ActiveReplyRow).order_by(col(ActiveReplyRow.started_at), col(ActiveReplyRow.reply_id))
        async with self._caught_up(as_of) as session:
            return (await session.exec(query.filter_by(owner=owner) if owner else query)).all()

    @asynccontextmanager
    async def connection_as_of(self, as_of: int) -> AsyncIterator[Connection]:
        """Yields a connection on a snapshot of the views, at that sequence or later."""
        async with self._caught_up(as_of) as session:
            await disable_plan_cache(connection := await asyncpg_connection(session))
            yield connection

    @asynccontextmanager
    async def _caught_up(self, sequence: int) -> AsyncIterator[AsyncSession]:
        deadline = time.monotonic() + self._max_wait
        while True:
            moved = self.database.moved
            async with self.database.transaction(snapshot=True, timeout=QUERY_TIMEOUT) as session:
                await lock_tables(session)
                if (position := await _position(session)) >= sequence:
                    yield session
                    return
                await session.exec(select(func.pg_notify(READER_WAITING_CHANNEL, "")))
            if (left := deadline - time.monotonic()) <= 0:
                raise ViewsBehind(position)
            with suppress(TimeoutError):
                async with asyncio.timeout(min(left, _POLL_EVERY)):
                    await moved.wait()


async def lock_tables(session: AsyncSession, position: str = "position") -> None:
    """Keeps tables from being switched. Call it first, since an earlier snapshot would miss the new tables' rows."""
    await (await session.connection()).execute(text(f"lock table {position} in access share mode"))


async def _extras_of(connection: Connection, first_sequence: int) -> JsonObject:
    rows = await connection.fetch("select item from chat_extras where first_sequence = $1", first_sequence)
    return {key: value for row in rows for key, value in from_json(row[0]).items()}


async def _position(session: AsyncSession) -> int:
    return (await session.exec(select(PositionRow.sequence))).one()
