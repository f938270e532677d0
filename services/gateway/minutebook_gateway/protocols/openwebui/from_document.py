"""A saved document, as the commands for what it changes."""

from dataclasses import replace
from datetime import UTC, datetime

from minutebook_events.base import JsonObject
from minutebook_events.chat import client_merge
from minutebook_events.chat.client_merge import MergeMessages, MergeTitle
from minutebook_events.chat.commands import AnnotateChat, ChatCommand, CreateChat
from minutebook_events.chat.evolve import evolve
from minutebook_events.chat.message_edits import AnnotateMessage
from minutebook_events.chat.metadata import TitleChat
from minutebook_events.chat.state import Chat
from minutebook_events.json_values import changed_keys, json_equal
from minutebook_events.search_text import LOOSE_TEXT
from minutebook_gateway.protocols.openwebui import flat_list
from minutebook_gateway.protocols.openwebui.client_messages import client_messages_of
from minutebook_gateway.protocols.openwebui.errors import RefusalWithStatus
from minutebook_gateway.protocols.openwebui.extras_keys import DOOR, HISTORY, LISTED, prefixed, without
from minutebook_gateway.protocols.openwebui.history import History
from minutebook_gateway.protocols.openwebui.to_document import document_of
from minutebook_gateway.protocols.openwebui.values import title_in

_LONG_AGO = datetime.fromtimestamp(0, UTC)


def blank_chat(chat_id: str) -> Chat:
    return Chat(id=chat_id, owner="", door=DOOR, created_at=_LONG_AGO, updated_at=_LONG_AGO)


def create_commands(chat_id: str, document: JsonObject, extras: JsonObject) -> tuple[CreateChat, MergeMessages]:
    merge, more = _changes(document, History(blank_chat(chat_id)))
    return CreateChat(chat_id, DOOR, title_in(document.get("title")), extras | more), merge


def save_commands(chat: Chat, document: JsonObject, extras: JsonObject) -> list[ChatCommand]:
    """`chat` need not be current. It only tells what the document changes, and the rules merge that."""
    merge, more = _changes(document, History(chat))
    return [merge, AnnotateChat(changed_keys(chat.extras, extras | more)), *_title(document)]


def chat_after_merge(merge: MergeMessages, chat: Chat) -> Chat:
    """The chat as it would be if nobody else wrote to it."""
    return evolve(chat, client_merge.decide(merge, chat), _LONG_AGO) or chat


def _title(document: JsonObject) -> list[ChatCommand]:
    """Returns the title's command. A title sent with the messages may be stale, so it is merged and not set."""
    if "title" not in document:
        return []
    is_a_copy = "history" in document or "messages" in document
    return [(MergeTitle if is_a_copy else TitleChat)(title_in(document["title"]))]


def _changes(document: JsonObject, history: History) -> tuple[MergeMessages, JsonObject]:
    """Returns the changes to the messages, and to the chat's extras."""
    tree = _tree(document)
    sent = without(document, *(["title"] if title_in(document.get("title")) else []), *(["history"] if tree else []))
    fields = changed_keys(document_of(history), sent)
    head = history.id(name) if tree and isinstance(name := tree.get("currentId"), str) else None
    merge = MergeMessages(client_messages_of(tree["messages"], history) if tree else (), head)
    loose = ""
    if isinstance(fields.get("messages"), list):
        merged = History(chat_after_merge(merge, history.chat))
        marks, fields["messages"] = flat_list.list_marks(fields["messages"], merged)
        merge, loose = _marked(merge, marks, history.chat), flat_list.loose_text(fields["messages"], merged)
    extras = prefixed(fields)
    if loose or ("messages" in fields and LOOSE_TEXT in history.chat.extras):
        extras[LOOSE_TEXT] = loose
    if tree and ((others := without(tree, "messages", "currentId")) or not history.chat.messages):
        extras[HISTORY] = history.chat.extras.get(HISTORY, {}) | others
    return merge, extras


def _tree(document: JsonObject) -> JsonObject | None:
    if (tree := document.get("history")) is None:
        return None
    messages = (tree.get("messages") or {}) if isinstance(tree, dict) else None
    if not isinstance(messages, dict) or not all(isinstance(each, dict | None) for each in messages.values()):
        raise RefusalWithStatus(
            422,
            "`history` must be an object, with each message an object under its id in `messages`.",
            param="chat.history",
        )
    return dict(tree, messages={name: message for name, message in messages.items() if message is not None})


def _marked(merge: MergeMessages, marks: dict[str, JsonObject], chat: Chat) -> MergeMessages:
    """Adds to the merge which messages are in the flat list."""
    copies = [
        replace(copy, extras=copy.extras | {LISTED: marks[copy.id]})
        if copy.id in marks and copy.id not in chat.messages
        else copy
        for copy in merge.copies
    ]
    annotations = [
        AnnotateMessage(id, {LISTED: marks[id]}) if id in marks else AnnotateMessage(id, {}, (LISTED,))
        for id, message in chat.messages.items()
        if not json_equal(message.extras.get(LISTED), marks.get(id))
    ]
    return replace(merge, copies=copies, annotations=annotations)
