"""Our messages in the shape of Chat Completions, which upstreams and chat templates both read."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby

from minutebook_events.base import JsonObject
from minutebook_events.chat.state import Message
from minutebook_events.parts import File, Image, Part, Text, ToolCall, ToolResult, reasoning_of, text_of
from minutebook_formats.prompt.turns import joined_content


def chat_messages(messages: Iterable[Message]) -> list[JsonObject]:
    """Content is a string, unless there are several pieces or a picture. No field is null."""
    turns: list[JsonObject] = []
    for turn in chain.from_iterable(map(_turns, messages)):
        if turns and _is_one_turn(turns[-1], turn):
            turns[-1] = _joined(turns[-1], turn)
        else:
            turns.append(turn)
    return turns


def chat_tools(tools: Iterable[JsonObject]) -> list[JsonObject]:
    return [{"type": "function", "function": tool} for tool in tools]


def _turns(message: Message) -> Iterator[JsonObject]:
    named = {"name": message.name} if message.name else {}
    match message.parts:
        case () | (Text(),):  # Nearly every message, and a long chat has thousands.
            yield {"role": message.role, "content": text_of(message.parts), **named}
            return
    for are_results, parts in groupby(message.parts, lambda part: isinstance(part, ToolResult)):
        if are_results:
            yield from (_result(part) | named for part in parts if isinstance(part, ToolResult))
        else:
            yield _turn(message, list(parts)) | named


def _is_one_turn(first: JsonObject, second: JsonObject) -> bool:
    """Some doors keep a turn's reasoning, text and calls as a message each. Two plain answers stay two."""
    if first["role"] != "assistant" or second["role"] != "assistant":
        return False
    return "tool_calls" in first or "tool_calls" in second or ("reasoning_content" in first and not first["content"])


def _joined(first: JsonObject, second: JsonObject) -> JsonObject:
    texts = {
        name: joined_content(first.get(name, ""), second.get(name, "")) for name in ("content", "reasoning_content")
    }
    lists = {"tool_calls": first.get("tool_calls", []) + second.get("tool_calls", [])}
    return first | second | {name: value for name, value in (texts | lists).items() if value}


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
    content = _content(result.content)
    content = joined_content("The tool failed.", content) if result.is_error else content
    return {"role": "tool", "tool_call_id": result.call_id, "content": content}


def _content(parts: Sequence[Part]) -> str | list[JsonObject]:
    pieces = [piece for piece in map(_piece, parts) if piece]
    if len(pieces) == 1 and pieces[0]["type"] == "text":
        return str(pieces[0]["text"])
    return pieces or ""


def _piece(part: Part) -> JsonObject | None:
    match part:
        case Text():
            return {"type": "text", "text": part.text}
        case Image():
            return {"type": "image_url", "image_url": part.model_dump(include={"url", "detail"}, exclude_none=True)}
        case File():
            return {"type": "file", "file": {"file_data": part.url, "filename": part.name or "file"}}
    return None
