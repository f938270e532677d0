"""Our messages in the shape of Chat Completions, which upstreams and chat templates both read."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain, groupby
from typing import TypeAlias

from minutebook_events.base import JsonObject
from minutebook_events.chat.state import Message
from minutebook_events.opaque import Opaque
from minutebook_events.parts import File, Image, OpaqueBlock, Part, Reasoning, Role, Text, ToolCall, ToolResult
from minutebook_formats.prompt.turns import joined_content

Carried: TypeAlias = Callable[[Sequence[Opaque]], JsonObject]
"""Chooses which of a part's opaque fields go with it."""


def chat_messages(messages: Iterable[Message], carried: Carried = lambda _: {}) -> list[JsonObject]:
    """Content is a string, unless there are several pieces, a picture or a piece with more fields. None is null."""
    turns: list[JsonObject] = []
    for turn in chain.from_iterable([_turns(message, carried) for message in messages]):
        if turns and _is_one_turn(turns[-1], turn):
            turns[-1] = _joined(turns[-1], turn)
        else:
            turns.append(turn)
    return turns


def chat_tools(tools: Iterable[JsonObject]) -> list[JsonObject]:
    return [{"type": "function", "function": tool} for tool in tools]


def _turns(message: Message, carried: Carried) -> list[JsonObject]:
    parts = message.parts
    if ToolResult not in map(type, parts):
        turns = [_turn(message.role, parts, carried)]
    elif len(parts) == 1 and isinstance(only := parts[0], ToolResult):
        turns = [_result(only, carried)]
    else:
        turns = []
        for are_results, run in groupby(parts, lambda part: isinstance(part, ToolResult)):
            if are_results:
                turns += (_result(part, carried) for part in run if isinstance(part, ToolResult))
            else:
                turns.append(_turn(message.role, list(run), carried))
    return [turn | {"name": message.name} for turn in turns] if message.name else turns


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


def _turn(role: Role, parts: Sequence[Part], carried: Carried) -> JsonObject:
    shown: list[Text | Image | File] = []
    calls: list[JsonObject] = []
    blocks: list[Opaque] = []
    reasoning = ""
    for part in parts:
        if type(part) is Text or type(part) is Image or type(part) is File:
            shown.append(part)
        elif type(part) is ToolCall:
            calls.append(_call(part, carried))
        elif type(part) is Reasoning:
            reasoning += part.text
        elif type(part) is OpaqueBlock:  # In this API, what is neither a piece nor a call is a field of the message.
            blocks += (each for each in part.opaque if each.api == "chat")
    turn: JsonObject = {"role": role, "content": _content(shown, carried)}
    if reasoning:
        turn["reasoning_content"] = reasoning
    if calls:
        turn["tool_calls"] = calls
    return _with(turn, carried(blocks)) if blocks else turn


def _call(call: ToolCall, carried: Carried) -> JsonObject:
    own = {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
    return _with(own, carried(call.opaque)) if call.opaque else own


def _result(result: ToolResult, carried: Carried) -> JsonObject:
    content = _content(result.content, carried)
    content = joined_content("The tool failed.", content) if result.is_error else content
    if content and result.opaque and (fields := carried(result.opaque)):
        *pieces, last = [{"type": "text", "text": content}] if isinstance(content, str) else content
        content = [*pieces, _with(last, fields)]
    return {"role": "tool", "tool_call_id": result.call_id, "content": content}


def _content(parts: Sequence[Part], carried: Carried) -> str | list[JsonObject]:
    if len(parts) == 1 and type(only := parts[0]) is Text and not only.opaque:  # As for nearly every message.
        return only.text
    pieces = [_with(piece_of(part), carried(part.opaque)) for part in parts if isinstance(part, Text | Image | File)]
    if len(pieces) == 1 and pieces[0].keys() == {"type", "text"}:
        return str(pieces[0]["text"])
    return pieces or ""


def _with(own: JsonObject, fields: JsonObject) -> JsonObject:
    return own | {name: value for name, value in fields.items() if name not in own} if fields else own


def piece_of(part: Text | Image | File) -> JsonObject:
    match part:
        case Text():
            return {"type": "text", "text": part.text}
        case Image():
            return {"type": "image_url", "image_url": part.model_dump(include={"url", "detail"}, exclude_none=True)}
        case File():
            return {"type": "file", "file": {"file_data": part.url, "filename": part.name or "file"}}
