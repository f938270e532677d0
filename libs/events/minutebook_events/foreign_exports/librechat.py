"""LibreChat's export of one chat. Its messages are flat, or each is nested in its parent's `children`."""

import re
from collections.abc import Iterator
from typing import Any

from minutebook_events.base import JsonObject
from minutebook_events.foreign_exports.conversation import EMPTY, UNREAD, ImportedConversation, ImportedTurn
from minutebook_events.foreign_exports.pieces import (
    AttachedFile,
    CallPiece,
    ImportNote,
    Piece,
    ResultPiece,
    extracted,
    inline,
    unknown,
)
from minutebook_events.foreign_exports.values import a_list, a_string, an_id, an_object, objects_in, time_in
from minutebook_events.json_text import MAX_VALUES, JsonLimitExceeded, parse_json
from minutebook_events.json_values import as_text
from minutebook_events.parts import Reasoning, Text

_LISTS = ("messagesTree", "messages")
_THINKING = re.compile(r"\s*:::thinking\b(.*?):::\s*", re.DOTALL)
_TO_BRACKET = re.compile(rb'(?:[^"{}\[\]]++|"(?:[^"\\]++|\\.)*+")*+[{}\[\]]', re.DOTALL)
_OPENS_MESSAGES = {
    "chat": re.compile(rb'"messages(?:Tree)?"\s*:\s*\[\Z'),
    "message": re.compile(rb'"children"\s*:\s*\[\Z'),
}


def matches(record: JsonObject) -> bool:
    messages = objects_in(record.get("messages"))
    return "messagesTree" in record or any("isCreatedByUser" in each for each in messages) or _has_none(record)


def _has_none(record: JsonObject) -> bool:
    return "conversationId" in record and record.get("messages") == []


def read(record: JsonObject) -> ImportedConversation:
    id = an_id(record.get("conversationId"))
    chat = ImportedConversation("LibreChat", "" if id == "new" else id, a_string(record.get("title")), turns=[])
    chat.created_at, chat.updated_at = time_in(record.get("createdAt")), time_in(record.get("updatedAt"))
    chat.extras = {key: record[key] for key in ("endpoint", "options") if record.get(key)}
    top: Any = next(filter(None, map(record.get, _LISTS)), [])
    top = top if isinstance(top, list) else [top]
    is_a_line = "messagesTree" not in record and not any(
        an_object(each).keys() & {"parentMessageId", "children"} for each in top
    )
    waiting: list[tuple[Any, str | None]] = [(each, None) for each in reversed(top)]
    while waiting:
        message, above = waiting.pop()
        turn = _turn(an_object(message), f"#{len(chat.turns)}", chat.notes)
        turn.parent_id = chat.turns[-1].id if is_a_line and chat.turns else above or turn.parent_id
        chat.turns.append(turn)
        waiting += [(child, turn.id) for child in reversed(a_list(an_object(message).get("children")))]
    return chat


def parse_nested(text: bytes) -> JsonObject:
    """Parses a tree that is too deep for the JSON parser. Each message is cut out, parsed alone, and put back."""
    texts, holders, stack, at = [bytearray()], list[int](), list[str](), 0
    open_now = [0]
    for _ in range(2 * MAX_VALUES):
        if (token := _TO_BRACKET.match(text, at)) is None:
            break
        at, bracket = token.end(), token[0][-1:]
        if bracket == b"{" and stack[-1:] == ["list"]:
            texts[open_now[-1]] += token[0][:-1] + b"null"
            holders.append(open_now[-1])
            open_now.append(len(texts))
            texts.append(bytearray(b"{"))
            stack.append("message")
            continue
        texts[open_now[-1]] += token[0]
        if bracket in b"{[":
            opener = _OPENS_MESSAGES.get(stack[-1]) if stack else None
            stack.append("list" if opener and opener.search(token[0]) else "other" if stack else "chat")
        elif stack and stack.pop() == "message":
            open_now.pop()
    objects = parse_json(b"[%b]" % b",".join(texts))
    if stack or text[at:].strip() or len(objects) != len(texts) or len(objects_in(objects)) != len(texts):
        raise JsonLimitExceeded(f"its brackets do not match, or it holds more than {MAX_VALUES:,} values")
    chat: JsonObject = objects[0] | {"messagesTree": [], "messages": []}
    for message in objects[1:]:
        message["children"] = []
    for message, holder in zip(objects[1:], holders, strict=True):
        (objects[holder]["children"] if holder else chat["messagesTree"]).append(message)
    return chat


def _turn(message: JsonObject, place: str, notes: list[ImportNote]) -> ImportedTurn:
    turn = ImportedTurn(an_id(message.get("messageId")) or place, an_id(message.get("parentMessageId")) or None)
    turn.time = time_in(message.get("createdAt"))
    if not message.keys() & {"text", "content"}:
        notes.append(ImportNote(UNREAD, turn.id))
        return turn
    if message.get("isCreatedByUser", a_string(message.get("sender")).lower() == "user"):
        turn.role = "user"
    elif model := a_string(message.get("model")):
        turn.extras = {"model": model}
    content = message.get("content")
    pieces = [piece for block in (content if isinstance(content, list) else [content]) for piece in _block(block)]
    if not any(isinstance(piece, Text) and piece.text for piece in pieces):
        text = a_string(message.get("text"))
        if turn.role == "assistant" and (thought := _THINKING.match(text)):
            pieces, text = [Reasoning(text=thought[1].strip()), *pieces], text[thought.end() :]
        pieces.append(Text(text=text))
    made = [each for each in objects_in(message.get("attachments")) if each.keys() & {"filename", "filepath"}]
    turn.pieces = [*map(_file, objects_in(message.get("files"))), *pieces, *map(_file, made)]
    notes += [] if turn.says_something else [ImportNote(EMPTY)]
    return turn


def _block(block: Any) -> Iterator[Piece]:
    match block:
        case None | {"type": "agent_update"}:
            pass
        case str(text):
            yield Text(text=text)
        case {"type": "text" | "error" as kind}:
            yield Text(text=_words(block.get(kind) or block.get("text")))
        case {"type": "think"}:
            yield Reasoning(text=_words(block.get("think")))
        case {"type": "tool_call", "tool_call": dict(call)}:
            yield from _call(call)
        case {"type": "image_file", "image_file": dict(file)}:
            yield _file(file)
        case {"type": "image_url", "image_url": str(url) | {"url": str(url)}}:
            yield _file({"filepath": url})
        case _:
            yield from unknown(block, an_object(block).get("type"))


def _words(value: Any) -> str:
    return a_string(value, an_object(value).get("value"))


def _call(call: JsonObject) -> Iterator[Piece]:
    """An assistant's call has its fields one level down, under its type."""
    kind = a_string(call.get("type"))
    fields = call | an_object(call.get(kind))
    name, id = a_string(fields.get("name"), kind), an_id(call.get("id"))
    yield CallPiece(name, fields.get("args") or fields.get("arguments") or fields.get("input"), id)
    if (output := fields.get("output", fields.get("outputs"))) is not None:
        yield ResultPiece(as_text(output), name, id)


def _file(file: JsonObject) -> AttachedFile:
    """The export has a file's path on the server, and at most its text."""
    name, path = a_string(file.get("filename")), a_string(file.get("filepath"))
    if text := a_string(file.get("text")):
        return extracted(name or "file.txt", text)
    keys = path.rpartition("/")[2], an_id(file.get("file_id"))
    return inline(name or "image", path) or AttachedFile(name, keys, a_string(file.get("type")))
