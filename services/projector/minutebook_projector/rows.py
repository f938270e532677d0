"""Turns a batch of entries into rows, with the same `evolve` that the gateway and the workers use."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from pydantic_core import to_json
from sqlalchemy import Text, delete, func, literal, tuple_
from sqlalchemy.dialects.postgresql import ARRAY, insert
from sqlmodel import SQLModel, col, select
from sqlmodel.ext.asyncio.session import AsyncSession

from minutebook_events.chat.evolve import changed_messages, evolve
from minutebook_events.chat.state import Chat, Message
from minutebook_events.envelope import Entry
from minutebook_log.endings import jobs_of
from minutebook_log.stream import Stored
from minutebook_views.queries import whole_chat
from minutebook_views.tables import ActiveReply, ChatRow, EntryRow, KeyRow, MessageRow

Row = dict[str, Any]


class Projected(NamedTuple):
    stored: Stored
    entry: Entry
    key: bytes | None


async def write(session: AsyncSession, batch: Sequence[Projected]) -> None:
    await _mirror(session, batch)
    by_chat: dict[str, list[Projected]] = defaultdict(list)
    for projected in batch:
        kind, _, id = projected.stored.subject.partition(".")
        if kind == "chat":
            by_chat[id].append(projected)
    changes = _Changes()
    before = await _chats_before(session, by_chat)
    for chat_id, entries in by_chat.items():
        changes.fold(before.get(chat_id), entries)
    await changes.save(session)


async def _mirror(session: AsyncSession, batch: Sequence[Projected]) -> None:
    entries = [{"sequence": p.stored.sequence, "subject": p.stored.subject, "data": p.stored.data} for p in batch]
    keys = [{"subject": p.stored.subject, "secret": p.key} for p in batch if p.key and p.entry.envelope.number == 1]
    await _upsert(session, EntryRow, entries, "data")
    await _upsert(session, KeyRow, keys, "secret")


async def _chats_before(session: AsyncSession, by_chat: dict[str, list[Projected]]) -> dict[str, Chat]:
    """Each chat with only the messages that the batch changes, so a long chat costs no more than a short one."""
    continued = {id: entries for id, entries in by_chat.items() if entries[0].entry.envelope.number > 1}
    if not continued:
        return {}
    changed = {
        (chat_id, message_id)
        for chat_id, entries in continued.items()
        for projected in entries
        for event in projected.entry.events
        for message_id in changed_messages(event)
    }
    messages: dict[str, list[str]] = defaultdict(list)
    wanted = tuple_(col(MessageRow.chat_id), col(MessageRow.id)).in_(_pairs(changed))
    for chat_id, message in await session.exec(select(MessageRow.chat_id, MessageRow.message).where(wanted)):
        messages[chat_id].append(message)
    rows = await session.exec(select(ChatRow).where(col(ChatRow.id).in_(continued)))
    return {row.id: whole_chat(row, messages[row.id]) for row in rows}


class _Changes:
    def __init__(self) -> None:
        self.chats: list[Row] = []
        self.messages: list[Row] = []
        self.active: list[Row] = []
        self.ended: list[tuple[str, str]] = []

    def fold(self, chat: Chat | None, entries: list[Projected]) -> None:
        added_in: dict[str, int] = {}
        for stored, entry, _ in entries:
            chat = evolve(chat, entry.events, entry.envelope.time)
            added_in = dict.fromkeys(chat.messages if chat else (), stored.sequence) | added_in
        if chat is None:
            return
        summary = chat.model_dump_json(exclude={"messages"})
        self.chats.append({"id": chat.id, "owner": chat.owner, "sequence": stored.sequence, "summary": summary})
        places: dict[int, int] = defaultdict(int)
        for message in chat.messages.values():
            places[sequence := added_in[message.id]] += 1
            self._add_message(chat, message, sequence, places[sequence])

    def _add_message(self, chat: Chat, message: Message, sequence: int, place: int) -> None:
        document = message.model_dump_json(exclude_none=True)
        self.messages.append(
            {"chat_id": chat.id, "id": message.id, "sequence": sequence, "place": place, "message": document}
        )
        if (reply := message.reply) and reply.is_busy:
            self.active.append(
                {
                    "chat_id": chat.id,
                    "reply_id": message.id,
                    "owner": chat.owner,
                    "model": reply.model,
                    "jobs": to_json(jobs_of(chat, message.id)).decode(),
                    "started_at": message.created_at,
                }
            )
        elif reply:
            self.ended.append((chat.id, message.id))

    async def save(self, session: AsyncSession) -> None:
        await _upsert(session, ChatRow, self.chats, "sequence", "summary")
        await _upsert(session, MessageRow, self.messages, "message")
        await _upsert(session, ActiveReply, self.active, "jobs")
        if self.ended:
            ended = tuple_(col(ActiveReply.chat_id), col(ActiveReply.reply_id)).in_(_pairs(self.ended))
            await session.exec(delete(ActiveReply).where(ended))


async def _upsert(session: AsyncSession, table: type[SQLModel], rows: list[Row], *changing: str) -> None:
    if rows:
        statement = insert(table)
        changes = {name: statement.excluded[name] for name in changing}
        statement = statement.on_conflict_do_update(constraint=f"{table.__tablename__}_pkey", set_=changes)
        await (await session.connection()).execute(statement, rows)


def _pairs(pairs: Iterable[tuple[str, str]]) -> Any:
    """Two arrays side by side: one statement, and two parameters, however many pairs there are."""
    columns = list(zip(*pairs, strict=True)) or [(), ()]
    return select(*(func.unnest(literal(list(column), ARRAY(Text))) for column in columns))
