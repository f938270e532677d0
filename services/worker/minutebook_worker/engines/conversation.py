"""Our messages in the shape of Chat Completions, which upstreams and chat templates both read."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from minutebook_events.base import JsonObject
from minutebook_events.chat.state import Message
from minutebook_events.parts import File, HiddenContext, Image, Part, Text, ToolCall, ToolResult, reasoning_of


def chat_messages(messages: Iterable[Message]) -> list[JsonObject]:
    """Content is a string, unless there are several pieces or a picture. No field is null."""
    return [turn for message in messages for turn in _turns(message)]


def chat_tools(tools: Iterable[JsonObject]) -> list[JsonObject]:
    return [{"type": "function", "function": tool} for tool in tools]


def _turns(message: Message) -> Iterator[JsonObject]:
    named = {"name": message.name} if message.name else {}
    if not message.parts:
        yield {"role": message.role, "content": "", **named}
    for are_results, parts in groupby(message.parts, lambda part: isinstance(part, ToolResult)):
        if are_results:
            yield from (_result(part) | named for part in parts if isinstance(part, ToolResult))
        else:
            yield _turn(message, list(parts)) | named


def _turn(message: Message, parts: Sequence[Part]) -> JsonObject:
    turn: JsonObject = {"role": message.role, "content": _content(parts)}
    if reasoning := reasoning_of(parts):
        turn["reasoning_content"] = reasoning
    if calls := [_call(part) for part in parts if isinstance(part, ToolCall)]:
        turn["tool_calls"] = calls
    return turn


def _call(call: ToolCall) -> JsonObject:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}


def _result(result: ToolResult) -> JsonObject:
    return {"role": "tool", "tool_call_id": result.call_id, "content": _content(result.content)}


def _content(parts: Sequence[Part]) -> str | list[JsonObject]:
    pieces = [piece for piece in map(_piece, parts) if piece]
    if len(pieces) == 1 and pieces[0]["type"] == "text":
        return str(pieces[0]["text"])
    return pieces or ""


def _piece(part: Part) -> JsonObject | None:
    match part:
        case Text():
            return {"type": "text", "text": part.text}
        case HiddenContext(content=content):
            return {"type": "text", "text": content if isinstance(content, str) else json.dumps(content)}
        case Image():
            return {"type": "image_url", "image_url": part.model_dump(exclude={"type"}, exclude_none=True)}
        case File():
            return {"type": "file", "file": {"file_data": part.url, "filename": part.name or "file"}}
    return None
