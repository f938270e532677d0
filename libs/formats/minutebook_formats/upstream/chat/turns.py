"""The messages that an upstream gets, in the shapes that its provider and its template need."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from hashlib import sha256

from minutebook_events.base import JsonObject
from minutebook_events.chat.state import Message
from minutebook_events.opaque import Opaque
from minutebook_formats.conversation import chat_messages
from minutebook_formats.prompt.turns import normalise_turn, with_alternating_roles, with_late_instructions_as_users
from minutebook_formats.upstream.chat.dialects import ChatDialect
from minutebook_formats.upstream.chat.fields import not_taken
from minutebook_formats.upstream.chat.history import with_results_after_calls
from minutebook_formats.upstream.target import Target

# The roles and fields of turns that need no fitting, if their content is text.
_PLAIN_TURNS = {("user", "role", "content"), ("assistant", "role", "content")}
_PLAIN_CALLS = {("assistant", "role", "content", "tool_calls"), ("tool", "role", "tool_call_id", "content")}


def upstream_turns(target: Target, messages: Sequence[Message], *, continues: bool = False) -> list[JsonObject]:
    dialect = target.row.chat
    turns = chat_messages(messages, partial(_carried, target))
    if any("tool_calls" in turn or turn["role"] == "tool" for turn in turns):
        turns = with_results_after_calls(turns, continues=continues)
    if target.strict_roles:
        turns = with_alternating_roles(
            [normalise_turn(turn, knows_developer=False) if _is_text(turn) else turn for turn in turns]
        )
    plain = _PLAIN_TURNS if _changes_calls(dialect) else _PLAIN_TURNS | _PLAIN_CALLS
    turns = [turn if _is_plain(turn, plain) else _fitted(target, turn) for turn in turns]
    if dialect.fields is not None:  # Vendors refuse an answer with nothing in it.
        turns = [turn for turn in turns[:-1] if not _is_empty_answer(turn)] + turns[-1:]
    if dialect.strict_order:
        turns = list(_with_answers_after_results(with_late_instructions_as_users(turns)))
    return turns


def _carried(target: Target, opaque: Sequence[Opaque]) -> JsonObject:
    """What the provider made itself, and those of a client's fields that it takes."""
    names, fields = target.row.chat.carried, JsonObject()
    for each in opaque:
        if each.provider:
            fields |= each.fields if (each.api, each.provider) == ("chat", target.provider) else {}
        elif each.api == "chat" or target.row.chat.fields is not None:  # `cache_control` is spelt alike in Messages.
            fields |= {name: value for name, value in each.fields.items() if name in names}
    return {name: value for name, value in fields.items() if name not in target.refused}


def _is_plain(turn: JsonObject, shapes: Collection[tuple[str, ...]]) -> bool:
    """Nearly every turn, and a long chat has thousands."""
    return (turn["role"], *turn) in shapes and isinstance(turn["content"], str)


def _changes_calls(dialect: ChatDialect) -> bool:
    return bool(dialect.call_ids or dialect.unsigned_call or dialect.needs_reasoning_back)


def _fitted(target: Target, turn: JsonObject) -> JsonObject:
    dialect = target.row.chat
    turn.pop("thinking", None)
    turn |= _reasoning(target, turn, turn.pop("reasoning_content", ""))
    if turn["role"] == "developer" and ("developer" not in dialect.roles or "developer" in target.refused):
        turn["role"] = "system"
    if turn["role"] not in dialect.named_roles and (name := turn.pop("name", None)) and turn["role"] == "user":
        turn["content"] = _signed(name, turn["content"])
    if not isinstance(turn["content"], str):
        turn["content"] = [_file(target, piece) if piece["type"] == "file" else piece for piece in turn["content"]]
    if "tool_call_id" in turn:
        turn["tool_call_id"] = _call_id(target, turn["tool_call_id"])
    if calls := turn.get("tool_calls"):
        turn["tool_calls"] = calls = [call | {"id": _call_id(target, call["id"])} for call in calls]
        calls[0] |= {name: value for name, value in (dialect.unsigned_call or {}).items() if name not in calls[0]}
    return turn


def _reasoning(target: Target, turn: JsonObject, reasoning: str) -> JsonObject:
    dialect, has_calls = target.row.chat, "tool_calls" in turn
    is_wanted = target.send_template_arguments or dialect.needs_reasoning_back or has_calls
    if not (reasoning and is_wanted) and not (has_calls and dialect.needs_reasoning_back):
        return {}
    is_refused = target.format == "gpt_oss" and turn["content"] and has_calls  # By Harmony's template.
    names = (*dialect.reasoning_back, *(["thinking"] if target.send_template_arguments and not is_refused else []))
    return {name: reasoning for name in names if name not in target.refused}


def _signed(name: str, content: str | list[JsonObject]) -> str | list[JsonObject]:
    return f"{name}: {content}" if isinstance(content, str) else [{"type": "text", "text": f"{name}:"}, *content]


def _file(target: Target, piece: JsonObject) -> JsonObject:
    url, name = piece["file"]["file_data"], piece["file"]["filename"]
    match target.row.chat.files:
        case "document_url":
            return {"type": "document_url", "document_url": url, "document_name": name}
        case "image_url":
            return {"type": "image_url", "image_url": {"url": url}}
        case None if "files" not in target.reads:
            raise not_taken(target, "file")
    return piece


def _call_id(target: Target, id: str) -> str:
    pattern = target.row.chat.call_ids
    return id if pattern is None or re.fullmatch(pattern, id, re.ASCII) else sha256(id.encode()).hexdigest()[:9]


def _with_answers_after_results(turns: Sequence[JsonObject]) -> Iterator[JsonObject]:
    previous = None
    for turn in turns:
        if (previous, turn["role"]) == ("tool", "user"):
            yield {"role": "assistant", "content": "I have the results."}
        previous = turn["role"]
        yield turn


def _is_empty_answer(turn: JsonObject) -> bool:
    return turn["role"] == "assistant" and not turn["content"] and "tool_calls" not in turn


def _is_text(turn: JsonObject) -> bool:
    return isinstance(turn["content"], str) or all("text" in piece for piece in turn["content"])
