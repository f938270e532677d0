"""One record of an Open WebUI export, as commands. Exports hold old and broken chats, which are mended here."""

from typing import Any

from minutebook_events.base import JsonObject
from minutebook_events.chat.commands import ChatCommand
from minutebook_events.chat.filing import MOST_TAGS, ArchiveChat, DateChat, FileChat, PinChat, TagChat, can_be_a_tag
from minutebook_events.errors import Refusal
from minutebook_events.folders import Folders
from minutebook_gateway.openwebui.document.keys import META, VARIABLES, without
from minutebook_gateway.openwebui.document.saving import creating
from minutebook_gateway.openwebui.document.values import role_of, time_in, title_in


def commands_of(record: Any, chat_id: str, folders: Folders) -> list[ChatCommand]:
    """Takes a Chat record, or a bare document."""
    record = _as_record(record)
    meta = _object(record.get("meta"))
    extras = {META: without(meta, "tags"), VARIABLES: _object(record.get("variables"))}
    tags = [tag for tag in _list(meta.get("tags")) if isinstance(tag, str) and can_be_a_tag(tag)]
    folder_id = record.get("folder_id")
    return [
        *creating(chat_id, _mended(record), {key: value for key, value in extras.items() if value}),
        FileChat(folder_id if isinstance(folder_id, str) and folder_id in folders.all else None),
        PinChat(bool(record.get("pinned"))),
        ArchiveChat(bool(record.get("archived"))),
        TagChat(add=tuple(tags[:MOST_TAGS])),
        *_dates(record),
    ]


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


def _mended(record: JsonObject) -> JsonObject:
    document: JsonObject = dict(record["chat"])
    if not title_in(document.get("title")) and title_in(record.get("title")):
        document["title"] = record["title"]
    tree = _object(document.get("history"))
    messages = tree.get("messages") or _list(document.get("messages"))
    messages = _chained(messages) if isinstance(messages, list) else _object(messages)
    whole = {name: _whole(name, each) for name, each in messages.items() if isinstance(each, dict)}
    for name, message in whole.items():
        for child in _list(message.get("childrenIds")):
            if isinstance(child, str) and child in whole:
                whole[child].setdefault("parentId", name)
    if whole or "history" in document:
        current = tree.get("currentId") or record.get("current_message_id")
        placed = {name: {"parentId": None} | message for name, message in whole.items()}
        document["history"] = tree | {"messages": placed, "currentId": current}
    return document


def _chained(entries: list[Any]) -> dict[str, JsonObject]:
    """Chats from before there was a `history` have only the list."""
    messages: dict[str, JsonObject] = {}
    parent = None
    for index, entry in enumerate(entries):
        if isinstance(entry, dict):
            name = entry["id"] if isinstance(entry.get("id"), str) and entry["id"] not in messages else f"#{index}"
            messages[name], parent = {"parentId": parent} | entry | {"id": name}, name
    return messages


def _whole(name: str, message: JsonObject) -> JsonObject:
    return (
        {"content": ""} | message | {"id": message.get("id") or name, "role": message.get("role") or role_of(message)}
    )


def _object(value: Any) -> JsonObject:
    return value if isinstance(value, dict) else {}


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
