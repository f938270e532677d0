"""Claude's `conversations.json`. Newer exports name each message's parent, and older ones are one straight line."""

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
    cited,
    extracted,
    inline,
    unknown,
)
from minutebook_events.foreign_exports.values import a_list, a_string, an_id, an_object, objects_in, time_in
from minutebook_events.json_values import as_text
from minutebook_events.parts import Reasoning, Role, Text

_ROLES: dict[str, Role] = {"human": "user", "user": "user", "assistant": "assistant", "system": "system"}


def matches(record: JsonObject) -> bool:
    return "chat_messages" in record


def read(record: JsonObject) -> ImportedConversation:
    chat = ImportedConversation(
        "Claude",
        an_id(record.get("uuid")),
        a_string(record.get("name"), record.get("title")),
        turns=[],
        current=an_id(record.get("current_leaf_message_uuid")),
        created_at=time_in(record.get("created_at")),
        updated_at=time_in(record.get("updated_at")),
        pinned=bool(record.get("is_starred")),
        extras={key: text for key in ("summary", "model") if (text := a_string(record.get(key)))},
    )
    if record["chat_messages"] and not isinstance(record["chat_messages"], list):
        chat.notes.append(ImportNote(UNREAD))
    messages = [an_object(each) for each in a_list(record["chat_messages"])]
    is_a_tree = any(message.get("parent_message_uuid") for message in messages)
    for index, message in enumerate(messages):
        parent_id = chat.turns[-1].id if chat.turns else None
        if is_a_tree and "parent_message_uuid" in message:
            parent_id = an_id(message["parent_message_uuid"]) or None
        turn = ImportedTurn(
            an_id(message.get("uuid")) or f"#{index}", parent_id, time=time_in(message.get("created_at"))
        )
        role = _ROLES.get(a_string(message.get("sender"), message.get("role")))
        if role and message.keys() & {"text", "content"}:
            turn.role, turn.pieces = role, _pieces(message)
            chat.notes += [] if turn.says_something else [ImportNote(EMPTY)]
        else:
            chat.notes.append(ImportNote(UNREAD, turn.id))
        chat.turns.append(turn)
    return chat


def _pieces(message: JsonObject) -> list[Piece]:
    """`text` repeats the blocks, with the thoughts run in and a placeholder for each call."""
    content = message.get("content")
    pieces = [piece for block in (content if isinstance(content, list) else [content]) for piece in _block(block)]
    text = a_string(message.get("text"))
    is_repeated = any(
        isinstance(piece, CallPiece)
        or (isinstance(piece, Text) and piece.text)
        or (isinstance(piece, Reasoning) and piece.text.strip() == text.strip())
        for piece in pieces
    )
    return [*_files(message), *pieces, *([] if is_repeated else [Text(text=text)])]


def _block(block: Any) -> Iterator[Piece]:
    match block:
        case None | {"type": "token_budget" | "redacted_thinking"}:
            pass
        case str(text):
            yield Text(text=text)
        case {"type": "text" | "voice_note", "text": str(text)}:
            yield Text(text=text)
            yield from cited(each | an_object(each.get("details")) for each in objects_in(block.get("citations")))
        case {"type": "thinking"}:
            yield Reasoning(text=a_string(block.get("thinking"), block.get("text")))
        case {"type": "tool_use"}:
            yield CallPiece(a_string(block.get("name")), block.get("input"), an_id(block.get("id")))
        case {"type": "tool_result"}:
            name, id = a_string(block.get("name")), an_id(block.get("tool_use_id"))
            yield ResultPiece(_result(block.get("content")), name, id, bool(block.get("is_error")))
        case {"source": {"media_type": str(media_type), "data": str(data)}} if file := inline(
            "image", f"data:{media_type};base64,{data}"
        ):
            yield file
        case _:
            yield from unknown(block, an_object(block).get("type"))


def _result(content: Any) -> str:
    items = content if isinstance(content, list) else [content]
    texts = (each.get("text", "") if an_object(each).get("type") == "text" else each for each in items)
    return "\n".join(as_text(text) for text in texts if text is not None)


def _files(message: JsonObject) -> Iterator[AttachedFile]:
    """Yields a message's files. A document comes as its text, and a picture as its name only, in up to two lists."""
    seen: set[str] = set()
    for each in objects_in(message.get("attachments")):
        seen.add(name := a_string(each.get("file_name"), "Pasted text.txt"))
        yield extracted(name, text) if (text := a_string(each.get("extracted_content"))) else AttachedFile(name)
    for key in ("files_v2", "files"):
        files = [(a_string(each.get("file_name")), each) for each in objects_in(message.get(key))]
        yield from (AttachedFile(name, (an_id(each.get("file_uuid")),)) for name, each in files if name not in seen)
        seen.update(name for name, _ in files)
