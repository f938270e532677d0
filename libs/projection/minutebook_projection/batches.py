"""Turns a batch of entries into rows, with the same `evolve` that the gateway and the workers use."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sqlmodel.ext.asyncio.session import AsyncSession

from minutebook_events.chat.events import MessageAdded, ReplyStarted
from minutebook_events.chat.evolve import changed_messages, evolve
from minutebook_events.chat.searchable import unshown_texts
from minutebook_events.chat.state import Chat
from minutebook_events.envelope import Entry
from minutebook_events.folders import FoldersDeleted
from minutebook_log.nats.messages import StoredMessage
from minutebook_projection.audit_rows import AuditRows
from minutebook_projection.chat_rows import ChatRowChanges, MessagePosition
from minutebook_runtime.cooperative import iterate_cooperatively
from minutebook_views.bulk import Connection, asyncpg_connection, disable_plan_cache, upsert
from minutebook_views.queries import assemble_chat
from minutebook_views.tables import DeletedFolderRow, EntryRow, KeyRow

_CHATS_AT_ONCE = 8
_MESSAGES = (
    "select chat_id, message from messages where (chat_id, id) in (select * from unnest($1::text[], $2::text[]))"
)


class ProjectedEntry(NamedTuple):
    stored: StoredMessage
    entry: Entry
    key: bytes | None


async def project_batch(session: AsyncSession, batch: Sequence[ProjectedEntry], system_key: bytes | None) -> None:
    await (await RowBatch.of(batch, system_key)).write(session)


class RowBatch:
    """A batch's rows. They are prepared without Postgres as far as possible, while it writes the previous batch."""

    def __init__(self, batch: Sequence[ProjectedEntry], system_key: bytes | None) -> None:
        self.batch, self._changes, self._audit = batch, ChatRowChanges(), AuditRows(system_key)
        self._continued: dict[str, list[ProjectedEntry]] = {}

    @classmethod
    async def of(cls, batch: Sequence[ProjectedEntry], system_key: bytes | None) -> "RowBatch":
        draft = cls(batch, system_key)
        async for stored, entry, _ in iterate_cooperatively(batch, every=10 * _CHATS_AT_ONCE):
            draft._audit.add(stored.sequence, entry)
        async for chat_id, entries in iterate_cooperatively(_by_id(batch, "chat").items(), every=_CHATS_AT_ONCE):
            if entries[0].entry.envelope.number == 1:
                draft._fold(None, entries)
            else:
                draft._continued[chat_id] = entries
        return draft

    async def write(self, session: AsyncSession) -> None:
        await _write_mirror(connection := await asyncpg_connection(session), self.batch)
        await self.write_views(connection)

    async def write_views(self, connection: Connection) -> None:
        await disable_plan_cache(connection)
        before = await _chats_before(connection, self._continued)
        async for chat_id, entries in iterate_cooperatively(self._continued.items(), every=_CHATS_AT_ONCE):
            self._fold(before.get(chat_id), entries)
        await _write_folders(connection, _by_id(self.batch, "folders"))
        await self._changes.save(connection)
        await self._audit.save(connection)

    def _fold(self, before: Chat | None, entries: Sequence[ProjectedEntry]) -> None:
        chat, added = before, dict[str, MessagePosition]()
        for stored, entry, _ in entries:
            added |= {id: (stored.sequence, index) for index, id in _added_messages(entry, chat)}
            earlier, chat = chat, evolve(chat, entry.events, entry.envelope.time)
            if chat:
                self._changes.add_unshown(chat.id, unshown_texts(earlier, entry.events, chat))
        if chat:
            self._changes.add(before, chat, entries[0].stored.sequence, entries[-1].stored.sequence, added)


def _by_id(batch: Sequence[ProjectedEntry], kind: str) -> dict[str, list[ProjectedEntry]]:
    by_id: dict[str, list[ProjectedEntry]] = defaultdict(list)
    for projected in batch:
        its_kind, _, id = projected.stored.subject.partition(".")
        if its_kind == kind:
            by_id[id].append(projected)
    return by_id


async def _write_mirror(connection: Connection, batch: Sequence[ProjectedEntry]) -> None:
    entries = [{"sequence": p.stored.sequence, "subject": p.stored.subject, "data": p.stored.data} for p in batch]
    keys = [{"subject": p.stored.subject, "secret": p.key} for p in batch if p.key and p.entry.envelope.number == 1]
    await upsert(connection, EntryRow, entries)
    await upsert(connection, KeyRow, keys)


async def _write_folders(connection: Connection, by_owner: dict[str, list[ProjectedEntry]]) -> None:
    deleted = {
        folder_id: {"id": folder_id, "owner": owner, "with_contents": event.with_contents}
        for owner, entries in by_owner.items()
        for projected in entries
        for event in projected.entry.events
        if isinstance(event, FoldersDeleted)
        for folder_id in event.folder_ids
    }
    await upsert(connection, DeletedFolderRow, list(deleted.values()))


def _added_messages(entry: Entry, chat: Chat | None) -> Iterator[tuple[int, str]]:
    """A reply that replaces a placeholder keeps the placeholder's place."""
    for index, event in enumerate(entry.events):
        if isinstance(event, MessageAdded):
            yield index, event.message_id
        elif isinstance(event, ReplyStarted) and not (chat and event.reply_id in chat.messages):
            yield index, event.reply_id


async def _chats_before(connection: Connection, continued: dict[str, list[ProjectedEntry]]) -> dict[str, Chat]:
    """Loads the chats, without extras and with only the messages that the batch changes, so length costs nothing."""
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
    for chat_id, message in await connection.fetch(_MESSAGES, *zip(*changed, strict=True)) if changed else ():
        messages[chat_id].append(message)
    rows = await connection.fetch("select id, summary from chats where id = any($1)", list(continued))
    return {id: assemble_chat(summary, messages[id], {}) for id, summary in rows}
