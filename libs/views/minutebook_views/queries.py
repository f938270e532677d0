"""Reads of the views. Each takes the sequence that it must reflect, and waits for the projector to get there."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

from sqlmodel import col, select
from sqlmodel.ext.asyncio.session import AsyncSession

from minutebook_events.chat.state import Chat, ChatSummary, Message
from minutebook_events.errors import Refusal
from minutebook_views.database import Database
from minutebook_views.tables import ActiveReply, ChatRow, MessageRow, Position

_CATCH_UP_WAIT = 10.0
_QUERY_TIMEOUT = 10.0
_LOOK_AGAIN = 0.25


class Views:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def position(self) -> int:
        async with self._database.transaction(timeout=_QUERY_TIMEOUT) as session:
            return await _position(session)

    async def chat(self, chat_id: str, *, as_of: int) -> tuple[Chat | None, int]:
        """The chat, and the sequence of its last entry."""
        async with self._caught_up(as_of) as session:
            if (row := await session.get(ChatRow, chat_id)) is None:
                return None, 0
            order = col(MessageRow.sequence), col(MessageRow.place)
            stored = await session.exec(select(MessageRow.message).filter_by(chat_id=chat_id).order_by(*order))
        return whole_chat(row, stored.all()), row.sequence

    async def chats(self, owner: str, *, before: int | None, limit: int, as_of: int) -> list[tuple[ChatSummary, int]]:
        """The most recently changed first, each with the sequence of its last entry."""
        query = select(ChatRow).filter_by(owner=owner).order_by(col(ChatRow.sequence).desc()).limit(limit)
        async with self._caught_up(as_of) as session:
            rows = await session.exec(query if before is None else query.where(ChatRow.sequence < before))
            return [(ChatSummary.model_validate_json(row.summary), row.sequence) for row in rows]

    async def active_replies(self, owner: str | None, *, as_of: int) -> Sequence[ActiveReply]:
        """Oldest first. With no `owner`, everyone's."""
        query = select(ActiveReply).order_by(col(ActiveReply.started_at), col(ActiveReply.reply_id))
        async with self._caught_up(as_of) as session:
            return (await session.exec(query.filter_by(owner=owner) if owner else query)).all()

    @asynccontextmanager
    async def _caught_up(self, sequence: int) -> AsyncIterator[AsyncSession]:
        deadline = asyncio.get_running_loop().time() + _CATCH_UP_WAIT
        while asyncio.get_running_loop().time() < deadline:
            moved = self._database.moved
            async with self._database.transaction(snapshot=True, timeout=_QUERY_TIMEOUT) as session:
                if await _position(session) >= sequence:
                    yield session
                    return
            with suppress(TimeoutError):
                async with asyncio.timeout(_LOOK_AGAIN):
                    await moved.wait()
        raise Refusal("unavailable", "The views are behind the log. Is the projector running?", retry_after=2)


def whole_chat(row: ChatRow, stored_messages: Sequence[str]) -> Chat:
    messages = map(Message.model_validate_json, stored_messages)
    summary = ChatSummary.model_validate_json(row.summary)
    return Chat(**dict(summary), messages={message.id: message for message in messages})


async def _position(session: AsyncSession) -> int:
    return (await session.exec(select(Position.sequence))).one()
