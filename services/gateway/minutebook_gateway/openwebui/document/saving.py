"""A saved document, as the commands for what it changes."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from minutebook_events.base import JsonObject
from minutebook_events.chat import merging
from minutebook_events.chat.commands import AnnotateChat, ChatCommand, CreateChat
from minutebook_events.chat.editing import AnnotateMessage
from minutebook_events.chat.evolve import evolve
from minutebook_events.chat.filing import TitleChat
from minutebook_events.chat.merging import MergeMessages, MergeTitle
from minutebook_events.chat.state import Chat
from minutebook_gateway.openwebui.document import flat
from minutebook_gateway.openwebui.document.copies import copies_of
from minutebook_gateway.openwebui.document.history import History
from minutebook_gateway.openwebui.document.keys import DOOR, HISTORY, LISTED, kept, without
from minutebook_gateway.openwebui.document.reading import document_of
from minutebook_gateway.openwebui.document.values import title_in
from minutebook_gateway.openwebui.errors import Declined

_LONG_AGO = datetime.fromtimestamp(0, UTC)


def blank(chat_id: str) -> Chat:
    return Chat(id=chat_id, owner="", door=DOOR, created_at=_LONG_AGO, updated_at=_LONG_AGO)


def creating(chat_id: str, document: JsonObject, extras: JsonObject) -> tuple[CreateChat, MergeMessages]:
    merge, more = _changes(document, History(blank(chat_id)))
    return CreateChat(chat_id, DOOR, title_in(document.get("title")), extras | more), merge


def saving(chat: Chat, document: JsonObject, extras: JsonObject) -> list[ChatCommand]:
    """`chat` need not be current. It only tells what the document changes, and the rules merge that."""
    merge, more = _changes(document, History(chat))
    changed = {key: new for key, new in (extras | more).items() if key not in chat.extras or chat.extras[key] != new}
    return [merge, AnnotateChat(changed), *_title(document)]


def after(merge: MergeMessages, chat: Chat) -> Chat:
    """The chat as it would be if nobody else wrote to it."""
    return evolve(chat, merging.decide(merge, chat), _LONG_AGO) or chat


def _title(document: JsonObject) -> list[ChatCommand]:
    """Beside the messages, a title may be just what the chat was called when they were read."""
    if "title" not in document:
        return []
    is_a_copy = "history" in document or "messages" in document
    return [(MergeTitle if is_a_copy else TitleChat)(title_in(document["title"]))]


def _changes(document: JsonObject, history: History) -> tuple[MergeMessages, JsonObject]:
    """For the messages, and for the chat's extras."""
    before, tree = document_of(history), _tree(document)
    fields = {key: value for key, value in document.items() if key not in before or before[key] != value}
    fields = without(fields, *(["title"] if title_in(document.get("title")) else []), *(["history"] if tree else []))
    head = history.id(name) if tree and isinstance(name := tree.get("currentId"), str) else None
    merge = MergeMessages(copies_of(tree["messages"], history) if tree else (), head)
    if "messages" in fields and isinstance(fields["messages"], list):
        merge, fields["messages"] = _with_list(merge, fields["messages"], history.chat)
    extras = kept(fields)
    if tree and ((others := without(tree, "messages", "currentId")) or not history.chat.messages):
        extras[HISTORY] = history.chat.extras.get(HISTORY, {}) | others
    return merge, extras


def _tree(document: JsonObject) -> JsonObject | None:
    if (tree := document.get("history")) is None:
        return None
    messages = (tree.get("messages") or {}) if isinstance(tree, dict) else None
    if not isinstance(messages, dict) or not all(isinstance(each, dict | None) for each in messages.values()):
        raise Declined(
            422,
            "`history` must be an object, with each message an object under its id in `messages`.",
            param="chat.history",
        )
    return dict(tree, messages={name: message for name, message in messages.items() if message is not None})


def _with_list(merge: MergeMessages, entries: list[Any], chat: Chat) -> tuple[MergeMessages, list[Any]]:
    """Marks the messages that are in the flat list. Gives the entries that belong to none."""
    marks, rest = flat.marks(entries, History(after(merge, chat)))
    copies = [
        replace(copy, extras=copy.extras | {LISTED: marks[copy.id]})
        if copy.id in marks and copy.id not in chat.messages
        else copy
        for copy in merge.copies
    ]
    annotations = [
        AnnotateMessage(id, {LISTED: marks[id]}) if id in marks else AnnotateMessage(id, {}, (LISTED,))
        for id, message in chat.messages.items()
        if message.extras.get(LISTED) != marks.get(id)
    ]
    return replace(merge, copies=copies, annotations=annotations), rest
