"""Merges a client's copy of a chat. The copy may be stale, so the merge never undoes a change that it missed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeAlias

from minutebook_events.base import Event, JsonObject
from minutebook_events.chat import message_edits, metadata
from minutebook_events.chat.events import MessageAdded
from minutebook_events.chat.message_edits import AnnotateMessage, EditMessage, HeadMoved, MessageMoved, MessageRewritten
from minutebook_events.chat.state import Chat, Message
from minutebook_events.chat.trees import resolve_parents
from minutebook_events.parts import Part, Role, Text, text_of

_TITLES_REMEMBERED = 20


@dataclass(frozen=True)
class ClientMessage:
    """A message as a client holds it. With no `parts`, those that are stored stay.

    It changes a reply only if it `shows_reply_ended` of it, and so is no placeholder, nor was read half-way.
    """

    id: str
    parent_id: str | None
    role: Role
    parts: tuple[Part, ...] | None
    extras: JsonObject = field(default_factory=dict)
    dropped: tuple[str, ...] = ()
    written_at: datetime | None = None
    shows_reply_ended: bool = False


@dataclass(frozen=True)
class MergeMessages:
    """`annotations` are for messages that are stored, whatever their copies say. With no `head`, it stays."""

    copies: Sequence[ClientMessage]
    head: str | None = None
    annotations: Sequence[AnnotateMessage] = ()
    only_new: bool = False


@dataclass(frozen=True)
class MergeTitle:
    """Merges a copy's title. A missing title, or one that the chat had before, means a stale copy and is ignored."""

    title: str | None


MergingCommand: TypeAlias = MergeMessages | MergeTitle


def decide(command: MergingCommand, chat: Chat) -> list[Event]:
    if isinstance(command, MergeMessages):
        return list(_merge(command, chat))
    if command.title is None or message_edits.digest(command.title) in chat.former_titles:
        return []
    return metadata.decide(metadata.TitleChat(command.title), chat)


def remember_title(chat: dict[str, Any], event: Event) -> None:
    if isinstance(event, metadata.ChatTitled) and chat["title"]:
        chat["former_titles"] = (*chat["former_titles"], message_edits.digest(chat["title"]))[-_TITLES_REMEMBERED:]


def _merge(command: MergeMessages, chat: Chat) -> Iterator[Event]:
    copies = {copy.id: copy for copy in command.copies if _should_merge(copy, chat, only_new=command.only_new)}
    wanted = {id: _wanted_parent(copy, chat, copies) for id, copy in copies.items() if not _is_reply(id, chat)}
    parents = resolve_parents(wanted, {id: message.parent_id for id, message in chat.messages.items()})
    added = [id for id in parents if id not in chat.messages]
    for id in added:
        copy = copies[id]
        fields = {"role": copy.role, "parts": copy.parts or (), "extras": copy.extras, "written_at": copy.written_at}
        yield MessageAdded(message_id=id, parent_id=parents[id], **fields)
    for id, copy in copies.items():
        if stored := chat.messages.get(id):
            yield from _changes(copy, stored, parents.get(id, stored.parent_id), chat)
    for annotation in command.annotations:
        if annotation.message_id in chat.messages:
            yield from message_edits.decide(annotation, chat)
    newest = added[-1] if added else chat.head
    head = command.head if command.head in chat.messages or command.head in parents else chat.head or newest
    if head != newest:
        yield HeadMoved(head=head)


def _should_merge(copy: ClientMessage, chat: Chat, *, only_new: bool) -> bool:
    if (stored := chat.messages.get(copy.id)) is None:
        deleted = None if only_new else chat.deleted_messages.get(copy.id)
        # With different text, the id of a deleted message is being reused.
        return not deleted or bool(deleted.digest and copy.parts and deleted.digest != _digest(copy.parts))
    return not only_new and (stored.reply is None or (copy.shows_reply_ended and stored.reply.status != "active"))


def _digest(parts: tuple[Part, ...]) -> str:
    return message_edits.digest(text_of(parts))


def _is_reply(id: str, chat: Chat) -> bool:
    return id in chat.messages and chat.messages[id].reply is not None


def _wanted_parent(copy: ClientMessage, chat: Chat, copies: dict[str, ClientMessage]) -> str | None:
    """Returns the copy's parent or, if that has since been deleted, its nearest surviving ancestor."""
    parent_id = copy.parent_id
    for _ in chat.deleted_messages:
        if parent_id is None or parent_id in chat.messages or parent_id in copies:
            break
        parent_id = deleted.parent_id if (deleted := chat.deleted_messages.get(parent_id)) else None
    return parent_id


def _changes(copy: ClientMessage, stored: Message, parent_id: str | None, chat: Chat) -> Iterator[Event]:
    if parent_id != stored.parent_id:
        yield MessageMoved(message_id=stored.id, parent_id=parent_id)
    parts = stored.parts if copy.parts is None else copy.parts
    has_other_media = parts != stored.parts and not all(isinstance(part, Text) for part in parts)
    if stored.reply is None and (copy.role != stored.role or has_other_media):
        yield MessageRewritten(message_id=stored.id, role=copy.role, parts=parts)
    else:
        yield from message_edits.decide(EditMessage(stored.id, text_of(parts)), chat)
    yield from message_edits.decide(AnnotateMessage(stored.id, copy.extras, copy.dropped), chat)
