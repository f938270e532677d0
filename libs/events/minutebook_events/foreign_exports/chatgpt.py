"""ChatGPT's `conversations.json`. Each step of a reply is a node of its own there: a thought, a call, a result."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from minutebook_events.base import JsonObject
from minutebook_events.foreign_exports.conversation import UNREAD, ImportedConversation, ImportedTurn
from minutebook_events.foreign_exports.pieces import (
    AttachedFile,
    CallPiece,
    ImportNote,
    Piece,
    ResultPiece,
    cited,
    inline,
    unknown,
)
from minutebook_events.foreign_exports.values import a_list, a_string, an_id, an_object, objects_in, time_in
from minutebook_events.parts import Reasoning, Role, Text

_ROLES: dict[str, Role] = {"user": "user", "system": "system", "developer": "developer"}
_TEXT_KEYS = {
    **dict.fromkeys(("text", "audio_transcription", "execution_output", "system_message"), ("text",)),
    **dict.fromkeys(("tether_quote", "sonic_webpage"), ("title", "url", "text")),
    "tether_browsing_code": ("text",),
    "tether_browsing_display": ("result", "summary"),
    "system_error": ("name", "text"),
    "citable_code_output": ("output_str",),
    "user_editable_context": ("user_profile", "user_instructions"),
    "model_editable_context": ("model_set_context",),
    "reasoning_recap": (),  # It says only for how long the model thought.
}
_CONTEXTS = ("user_editable_context", "model_editable_context")
_REASONING_TOOL = "a8km123"  # The "tool" under whose name the first reasoning models gave their thoughts.
_MARK = re.compile("\ue200([^\ue200\ue201]*)\ue201|[\ue203\ue204\ue206]")


def matches(record: JsonObject) -> bool:
    nodes = an_object(record.get("mapping")).values()
    if any("fragments" in an_object(an_object(node).get("message")) for node in nodes):
        return False  # DeepSeek has the same tree.
    if any("message" in an_object(node) for node in nodes):
        return True
    return "create_time" in record and bool(record.keys() & {"mapping", "conversation_id", "current_node"})


def read(record: JsonObject) -> ImportedConversation:
    chat = ImportedConversation(
        "ChatGPT",
        an_id(record.get("conversation_id"), record.get("id")),
        a_string(record.get("title")),
        turns=[],
        current=an_id(record.get("current_node")),
        created_at=time_in(record.get("create_time")),
        updated_at=time_in(record.get("update_time")),
        pinned=bool(record.get("is_starred") or record.get("pinned_time")),
        archived=bool(record.get("is_archived")),
    )
    if not isinstance(mapping := record.get("mapping"), dict):
        chat.notes.append(ImportNote(UNREAD))
        return chat
    listed = {
        an_id(child): (place, id)
        for id, node in mapping.items()
        for place, child in enumerate(a_list(an_object(node).get("children")))
    }
    for id, node in mapping.items():
        parent_id = an_id(an_object(node).get("parent")) or listed.get(id, (0, None))[1]
        chat.turns.append(_turn(id, parent_id, node.get("message") if isinstance(node, dict) else node, chat))
    chat.turns.sort(key=lambda turn: (listed.get(turn.id, (0,))[0], turn.time.timestamp() if turn.time else 0))
    return chat


def _turn(id: str, parent_id: str | None, message: Any, chat: ImportedConversation) -> ImportedTurn:
    content, author = an_object(message).get("content"), an_object(an_object(message).get("author"))
    if not isinstance(content, dict | str) or not (role := a_string(author.get("role"), message.get("role"))):
        chat.notes += [] if message is None else [ImportNote(UNREAD, id)]
        return ImportedTurn(id, parent_id)
    metadata, kind = an_object(message.get("metadata")), an_object(content).get("content_type")
    name, recipient = a_string(author.get("name")), a_string(message.get("recipient"), "all")
    is_call = role == "assistant" and recipient not in ("all", "user")
    pieces = list(_pieces(content, is_fenced=not is_call and role != "tool"))
    text = "\n".join(piece.text for piece in pieces if isinstance(piece, Text) and piece.text)
    others = _with_files([piece for piece in pieces if not isinstance(piece, Text)], metadata)
    turn = ImportedTurn(id, parent_id, _ROLES.get(role, "assistant"), time=time_in(message.get("create_time")))
    if is_call:
        turn.pieces = [CallPiece(recipient, text), *others]
    elif role == "tool":
        answer = ResultPiece(text or _search_results(metadata), name, is_error=kind == "system_error")
        turn.pieces = [Reasoning(text=text) if name == _REASONING_TOOL else answer, *others]
    elif kind in _CONTEXTS or (metadata.get("is_visually_hidden_from_conversation") and not others):
        if text:
            chat.extras.setdefault("hidden_messages", []).append({"role": role, "text": text})
    elif role == "assistant":
        part_type = Reasoning if message.get("channel") == "analysis" else Text
        turn.pieces = [part_type(text=_unmarked(text, metadata)), *others, *cited(_sources(metadata))]
    else:
        turn.pieces = [*others, Text(text=text)]
    is_a_step = is_call or role == "tool" or not text or message.get("channel") in ("analysis", "commentary")
    turn.goes_on = turn.role == "assistant" and (is_a_step or message.get("end_turn") is False)
    if turn.role == "assistant" and (model := a_string(metadata.get("model_slug"))):
        turn.extras = {"model": model}
    return turn


def _pieces(content: Any, *, is_fenced: bool) -> Iterator[Piece]:
    fields = an_object(content)
    kind = a_string(fields.get("content_type"))
    if isinstance(content, str):
        yield Text(text=content)
    elif kind in ("text", "multimodal_text", "") and isinstance(fields.get("parts"), list):
        for part in fields["parts"]:
            yield from _pieces(part, is_fenced=is_fenced)
    elif kind == "code":
        code, language = a_string(fields.get("text")), a_string(fields.get("language")).replace("unknown", "")
        yield Text(text=f"```{language}\n{code}\n```" if is_fenced and code else code)
    elif kind == "thoughts":
        thoughts = objects_in(fields.get("thoughts"))
        yield from (Reasoning(text=a_string(each.get(key))) for each in thoughts for key in ("summary", "content"))
    elif kind.endswith("asset_pointer"):
        holders = [fields, *objects_in([*fields.values(), *a_list(fields.get("frames_asset_pointers"))])]
        yield from (_file(pointer) for each in holders if (pointer := a_string(each.get("asset_pointer"))))
    elif kind in _TEXT_KEYS and (kind != "text" or "text" in fields):
        yield from (Text(text=a_string(fields.get(key))) for key in _TEXT_KEYS[kind])
    elif content is not None:
        yield from (Text(text=part) for part in a_list(fields.get("parts")) if isinstance(part, str))
        yield from unknown(content, kind)


def _file(pointer: str) -> AttachedFile:
    """Reads a file pointer such as `file-service://file-AbC` or `sediment://file_0123`."""
    steps = pointer.rpartition("://")[2].split("#")
    id = next((step for step in steps if step.startswith("file")), steps[0])
    return inline("image", pointer) or AttachedFile("", (id.partition("?")[0],))


def _with_files(pieces: list[Piece], metadata: JsonObject) -> list[Piece]:
    """Uploads are listed beside the content, where the pictures among them come a second time, with their names."""
    uploads = [
        AttachedFile(a_string(each.get("name")), (an_id(each.get("id"), each.get("name")),), _media_type(each))
        for each in objects_in(metadata.get("attachments"))
    ]
    outputs = objects_in(an_object(metadata.get("aggregate_result")).get("messages"))
    plots = [_file(pointer) for each in outputs if (pointer := a_string(each.get("image_url")))]
    listed = {file.keys: file for file in (*plots, *uploads)}
    named = [listed.pop(piece.keys, piece) if isinstance(piece, AttachedFile) else piece for piece in pieces]
    return [*named, *listed.values()]


def _search_results(metadata: JsonObject) -> str:
    groups = objects_in(metadata.get("search_result_groups"))
    entries = (entry for group in groups for entry in objects_in(group.get("entries")))
    return "\n\n".join("\n".join(a_string(each.get(key)) for key in ("title", "url", "snippet")) for each in entries)


def _media_type(upload: JsonObject) -> str:
    return a_string(upload.get("mime_type"), upload.get("mimeType"))


def _unmarked(text: str, metadata: JsonObject) -> str:
    """Replaces the private-use characters that mark where ChatGPT's page draws a link or a name."""
    references = objects_in(metadata.get("content_references"))
    shown = {a_string(each.get("matched_text")): a_string(each.get("alt")) for each in references}
    return _MARK.sub(lambda mark: shown.get(mark[0]) or _words_of(mark[1] or ""), text)


def _words_of(mark: str) -> str:
    kind, _, rest = mark.partition("\ue202")
    if kind.endswith("entity"):
        with suppress(ValueError, RecursionError):
            return a_string(*a_list(json.loads(rest))[1:2]).encode(errors="replace").decode()
    return "" if kind.endswith("cite") or rest.startswith("turn") else rest.partition("\ue202")[0]


def _sources(metadata: JsonObject) -> Iterator[JsonObject]:
    yield from (an_object(each.get("metadata")) for each in objects_in(metadata.get("citations")))
    for reference in objects_in(metadata.get("content_references")):
        yield from (reference, *objects_in(reference.get("items")), *objects_in(reference.get("sources")))
