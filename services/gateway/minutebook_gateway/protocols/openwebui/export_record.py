"""One record of an Open WebUI export, as commands. Exports hold old and broken chats, which are mended here."""

from dataclasses import replace
from typing import Any

from minutebook_events.base import JsonObject
from minutebook_events.chat.client_merge import ClientMessage, MergeMessages
from minutebook_events.chat.commands import ChatCommand
from minutebook_events.chat.metadata import MOST_TAGS, ArchiveChat, DateChat, FileChat, PinChat, TagChat, can_be_a_tag
from minutebook_events.errors import Refusal
from minutebook_events.folders import Folders
from minutebook_events.foreign_exports.conversation import (
    MISSING_FILES,
    UNREAD,
    KeepFile,
    UnreadableChat,
    file_parts,
    is_blank,
    parts_for_role,
    with_times,
)
from minutebook_events.foreign_exports.detect import described, known_as
from minutebook_events.foreign_exports.open_webui import files_of, parts_of
from minutebook_events.foreign_exports.pieces import ImportNote
from minutebook_events.foreign_exports.values import a_list, an_object, objects_in, time_in
from minutebook_events.parts import text_of
from minutebook_gateway.protocols.openwebui.extras_keys import META, NAME, VARIABLES, fields_in, without
from minutebook_gateway.protocols.openwebui.from_document import create_commands
from minutebook_gateway.protocols.openwebui.values import role_of, title_in

_KEYS_OF_A_DOCUMENT = {"history", "messages", "models", "params", "options", "tags", "files", "meta"}
_LONGEST_SETTING = 200
_KEYS_OF_A_MESSAGE = {"id", "parentId", "childrenIds", "role", "content", "timestamp", "done", "error", "statusHistory"}


def checked_commands(
    record: JsonObject, chat_id: str, folders: Folders, keep: KeepFile, notes: list[ImportNote]
) -> list[ChatCommand]:
    """Returns the record's commands, with its messages' files.

    Refuses whatever only looks like a chat, and says what is left out.
    """
    document = an_object(record["chat"]) if "chat" in record else record
    listed = an_object(document.get("history")).get("messages") or a_list(document.get("messages"))
    entries = list(listed.values()) if isinstance(listed, dict) else a_list(listed)
    _check_kind(record, document, objects_in(entries))
    commands = commands_of(record, chat_id, folders)
    merge = next(command for command in commands if isinstance(command, MergeMessages))
    start = next((command.created_at for command in commands if isinstance(command, DateChat)), None)
    copies = [_with_files(copy, keep) for copy in with_times(merge.copies, start)]
    blank = [copy for copy in copies if is_blank(copy.parts)]
    if len(blank) == len(copies) and any(map(_may_hold_text, entries if entries or not listed else [listed])):
        raise UnreadableChat("It seems to be a chat, but none of its messages has a `content` that can be read.")
    notes += [ImportNote("Messages with no text, which came in blank", copy.extras.get(NAME, "")) for copy in blank]
    notes += [ImportNote(UNREAD) for entry in entries if not isinstance(entry, dict | None)]
    tags, kept = a_list(an_object(record.get("meta")).get("tags")), set(_tags(record))
    notes += [
        ImportNote("Tags past the limits, left out", tag) for tag in tags if isinstance(tag, str) and tag not in kept
    ]
    return [replace(merge, copies=copies) if command is merge else command for command in commands]


def _check_kind(record: JsonObject, document: JsonObject, messages: list[JsonObject]) -> None:
    if messages:
        is_a_chat = "chat" in record or any(message.keys() & {"role", "parentId"} for message in messages)
    else:
        others = [value for key, value in document.items() if key not in _KEYS_OF_A_DOCUMENT]
        marks = {"history", "messages"} | ({"title", "models"} if "chat" in record else set())
        is_a_chat = bool(document.keys() & marks or record.get("chat") == {}) and not any(map(_may_be_messages, others))
    if not is_a_chat or a_list(document.get("history")) or (not messages and known_as(document)):
        raise Refusal("invalid_request", f"It is no chat that can be read: it seems to be {described(document)}.")


def _may_be_messages(value: Any) -> bool:
    return bool(objects_in(value)) or (isinstance(value, dict | list) and len(str(value)) > _LONGEST_SETTING)


def _may_hold_text(entry: Any) -> bool:
    """Whether an entry may hold text. A placeholder, whose `content` is present and empty, does not."""
    if not isinstance(entry, dict):
        return entry is not None
    return entry.get("content") != "" and bool(entry.get("content") or entry.keys() - _KEYS_OF_A_MESSAGE)


def _with_files(copy: ClientMessage, keep: KeepFile) -> ClientMessage:
    missing: list[str] = []
    files = [part for file in files_of(fields_in(copy.extras)) for part in file_parts(file, keep, missing)]
    extras = copy.extras | ({MISSING_FILES: missing} if missing else {})
    parts = (*(copy.parts or ()), *parts_for_role(copy.role, files)) if files else copy.parts
    return replace(copy, parts=parts, extras=extras)


def commands_of(record: Any, chat_id: str, folders: Folders) -> list[ChatCommand]:
    """Takes a Chat record, or a bare document."""
    record = _as_record(record)
    meta = an_object(record.get("meta"))
    extras = {META: without(meta, "tags"), VARIABLES: an_object(record.get("variables"))}
    folder_id = record.get("folder_id")
    return [
        *create_commands(chat_id, _repaired(record), {key: value for key, value in extras.items() if value}),
        FileChat(folder_id if isinstance(folder_id, str) and folder_id in folders.all else None),
        PinChat(bool(record.get("pinned"))),
        ArchiveChat(bool(record.get("archived"))),
        TagChat(add=_tags(record)),
        *_dates(record),
    ]


def _tags(record: JsonObject) -> tuple[str, ...]:
    tags = a_list(an_object(record.get("meta")).get("tags"))
    return tuple(tag for tag in tags if isinstance(tag, str) and can_be_a_tag(tag))[:MOST_TAGS]


def _as_record(record: Any) -> JsonObject:
    if not isinstance(record, dict):
        raise Refusal("invalid_request", "A record must be a JSON object.")
    if "chat" not in record and record.keys() & {"history", "messages", "title"}:
        return {"chat": record, "created_at": record.get("created_at"), "updated_at": record.get("updated_at")}
    if not isinstance(record.get("chat"), dict):
        raise Refusal("invalid_request", "A record needs an object as its `chat`, or else `history` or `messages`.")
    return record


def _dates(record: JsonObject) -> list[ChatCommand]:
    times = record.get("created_at"), record["chat"].get("timestamp"), record.get("updated_at")
    created_at = next(filter(None, map(time_in, times)), None)
    return [DateChat(created_at, time_in(record.get("updated_at")) or created_at)] if created_at else []


def _repaired(record: JsonObject) -> JsonObject:
    document: JsonObject = dict(record["chat"])
    if not title_in(document.get("title")) and title_in(record.get("title")):
        document["title"] = record["title"]
    tree = an_object(document.get("history"))
    messages = tree.get("messages") or a_list(document.get("messages"))
    messages = _chained(messages) if isinstance(messages, list) else an_object(messages)
    whole = {name: _whole(name, each) for name, each in messages.items() if isinstance(each, dict)}
    for name, message in whole.items():
        for child in a_list(message.get("childrenIds")):
            if isinstance(child, str) and child in whole:
                whole[child].setdefault("parentId", name)
    if whole or "history" in document:
        current = tree.get("currentId") or record.get("current_message_id")
        placed = {name: {"parentId": None} | message for name, message in whole.items()}
        document["history"] = tree | {"messages": placed, "currentId": current}
    return document


def _chained(entries: list[Any]) -> dict[str, JsonObject]:
    """Links a flat list into a tree, for old chats that have no `history`."""
    messages: dict[str, JsonObject] = {}
    parent = None
    for index, entry in enumerate(entries):
        if isinstance(entry, dict):
            name = entry["id"] if isinstance(entry.get("id"), str) and entry["id"] not in messages else f"#{index}"
            messages[name], parent = {"parentId": parent} | entry | {"id": name}, name
    return messages


def _whole(name: str, message: JsonObject) -> JsonObject:
    """Fills in missing fields.

    A reply that has its text elsewhere gets it as `content` too, where every client looks.
    """
    mended = {"id": message.get("id") or name, "role": message.get("role") or role_of(message)}
    text = "" if message.get("content") else text_of(parts_of(message, role_of(message)))
    return {"content": ""} | message | mended | ({"content": text} if text else {})
