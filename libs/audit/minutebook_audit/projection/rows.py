"""Turns a batch of entries into rows, with the same `evolve` that the gateway and the workers use."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sqlmodel.ext.asyncio.session import AsyncSession

from minutebook_audit.projection import audit_rows
from minutebook_audit.projection.changes import Changes, Place
from minutebook_events.chat.events import MessageAdded, ReplyStarted
from minutebook_events.chat.evolve import changed_messages, evolve
from minutebook_events.chat.state import Chat
from minutebook_events.envelope import Entry
from minutebook_events.folders import FoldersDeleted
from minutebook_log.stream import Stored
from minutebook_views.bulk import Connection, bare, plan_afresh, upsert
from minutebook_views.queries import whole_chat
from minutebook_views.tables import DeletedFolder, EntryRow, KeyRow

_MESSAGES = (
    "select chat_id, message from messages where (chat_id, id) in (select * from unnest($1::text[], $2::text[]))"
)


class Projected(NamedTuple):
    stored: Stored
    entry: Entry
    key: bytes | None


async def write(session: AsyncSession, batch: Sequence[Projected]) -> None:
    await plan_afresh(connection := await bare(session))
    await _mirror(connection, batch)
    await _folders(connection, _by_id(batch, "folders"))
    await _chats(connection, _by_id(batch, "chat"))
    await audit_rows.write(connection, ((each.stored.sequence, each.entry) for each in batch))


def _by_id(batch: Sequence[Projected], kind: str) -> dict[str, list[Projected]]:
    by_id: dict[str, list[Projected]] = defaultdict(list)
    for projected in batch:
        its_kind, _, id = projected.stored.subject.partition(".")
        if its_kind == kind:
            by_id[id].append(projected)
    return by_id


async def _mirror(connection: Connection, batch: Sequence[Projected]) -> None:
    entries = [{"sequence": p.stored.sequence, "subject": p.stored.subject, "data": p.stored.data} for p in batch]
    keys = [{"subject": p.stored.subject, "secret": p.key} for p in batch if p.key and p.entry.envelope.number == 1]
    await upsert(connection, EntryRow, entries)
    await upsert(connection, KeyRow, keys)


async def _folders(connection: Connection, by_owner: dict[str, list[Projected]]) -> None:
    deleted = {
        folder_id: {"id": folder_id, "owner": owner, "with_contents": event.with_contents}
        for owner, entries in by_owner.items()
        for projected in entries
        for event in projected.entry.events
        if isinstance(event, FoldersDeleted)
        for folder_id in event.folder_ids
    }
    await upsert(connection, DeletedFolder, list(deleted.values()))


async def _chats(connection: Connection, by_chat: dict[str, list[Projected]]) -> None:
    changes, before = Changes(), await _chats_before(connection, by_chat)
    for chat_id, entries in by_chat.items():
        chat, added = before.get(chat_id), dict[str, Place]()
        for stored, entry, _ in entries:
            added |= {id: (stored.sequence, index) for index, id in _added(entry, chat)}
            chat = evolve(chat, entry.events, entry.envelope.time)
        if chat:
            changes.add(before.get(chat_id), chat, entries[0].stored.sequence, stored.sequence, added)
    await changes.save(connection)


def _added(entry: Entry, chat: Chat | None) -> Iterator[tuple[int, str]]:
    """A reply that replaces a placeholder keeps the placeholder's place."""
    for index, event in enumerate(entry.events):
        if isinstance(event, MessageAdded):
            yield index, event.message_id
        elif isinstance(event, ReplyStarted) and not (chat and event.reply_id in chat.messages):
            yield index, event.reply_id


async def _chats_before(connection: Connection, by_chat: dict[str, list[Projected]]) -> dict[str, Chat]:
    """Without extras, and with only the messages that the batch changes: a long chat costs no more than a short one."""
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
    for chat_id, message in await connection.fetch(_MESSAGES, *zip(*changed, strict=True)) if changed else ():
        messages[chat_id].append(message)
    rows = await connection.fetch("select id, summary from chats where id = any($1)", list(continued))
    return {id: whole_chat(summary, messages[id], {}) for id, summary in rows}
