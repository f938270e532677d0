"""Extracts all text from messages, parts and options for a guardrail. New kinds of them are included by default."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

from minutebook_events.base import Value
from minutebook_events.chat.guardrail_texts import Passage
from minutebook_events.chat.state import Message
from minutebook_events.json_text import json_object_in
from minutebook_events.opaque import Opaque, readable_fields
from minutebook_events.options import SAMPLING_FIELDS, Options
from minutebook_events.parts import Carrier, File, Image, OpaqueBlock, Part, Reasoning, Text, ToolCall, ToolResult

Words: TypeAlias = Passage | File
"""A file stands for its text, which only a service can read."""

_NOT_WORDS = {"type", "id", "call_id"}
_NOT_IN_THE_PROMPT = {
    *SAMPLING_FIELDS,
    "encoding",
    "stop",
    "logprobs",
    "tool_choice",
    "allowed_tools",
    "reasoning_effort",
}
_NOT_READ = {
    "bad_words",
    "stop_regex",
    "stop_token_ids",
    "allowed_token_ids",
    "safety_identifier",
    "prompt_cache_key",
    "session_id",
    "metadata",
}
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def of_turn(messages: Sequence[Message]) -> Iterator[Words]:
    """Yields the text of consecutive messages of one role, which a chat template may join."""
    yield from of_parts([part for message in messages for part in message.parts])
    for message in messages:
        # A caller chooses these ids, and some templates show them. A UUID's digits could pass for a card's.
        ids = [] if message.reply else [_UUID.sub("", _call_id(part)) for part in message.parts]
        yield from _each_apart([message.name, *ids])
        # It can also claim that a provider made a block, so none of its fields passes for ciphertext.
        yield from _each_apart(
            [] if message.reply else [each.fields for each in _carried(message.parts) if each.provider]
        )


def of_parts(parts: Sequence[Part]) -> Iterator[Words]:
    """Yields the parts' text. Plain text comes first and unbroken, whatever came between its pieces."""
    flat = [each for part in parts for each in (part.content if isinstance(part, ToolResult) else [part])]
    texts = (part.text for part in flat if isinstance(part, Text))
    thoughts = (part.text for part in flat if isinstance(part, Reasoning))
    yield from filter(None, (tuple(filter(None, pieces)) for pieces in (texts, thoughts)))
    for part in flat:
        if isinstance(part, Image | File):
            yield from _each_apart(part.name)
            yield from [part] if isinstance(part, File) else []
        elif isinstance(part, ToolCall):
            # As written, for the keys and for what does not parse, and then each value on a line of its own.
            yield from _each_apart([part.name, part.arguments, *_values(json_object_in(part.arguments))])
        elif not isinstance(part, Text | Reasoning | OpaqueBlock):
            yield from _each_apart(list(_values(part)))
    yield from _each_apart(list(_values(readable_fields(_carried(parts)))))


def of_options(options: Options) -> Iterator[Passage]:
    """Yields the text of tools, schemas and other options that may reach the prompt.

    Instructions count as a message.
    """
    given = options.model_dump(exclude={*_NOT_IN_THE_PROMPT, "instructions", "extra_body"}, exclude_none=True)
    given.get("api_extras", {}).pop("headers", None)
    for name in (*_NOT_READ, "metadata"):
        given.get("api_extras", {}).get("fields", {}).pop(name, None)
    foreign = [value for name, value in options.extra_body.items() if name not in _NOT_READ]
    return _each_apart([*given.values(), *foreign])


def of_payload(payload: Any) -> Iterator[Passage]:
    return _each_apart(list(_values(payload)))


def _carried(parts: Sequence[Part]) -> Iterator[Opaque]:
    for part in parts:
        yield from part.opaque if isinstance(part, Carrier) else ()
        yield from _carried(part.content) if isinstance(part, ToolResult) else ()


def _call_id(part: Part) -> str:
    return part.id if isinstance(part, ToolCall) else part.call_id if isinstance(part, ToolResult) else ""


def _each_apart(value: Any) -> Iterator[Passage]:
    return ((text,) for text in _values(value, with_keys=True) if text)


def _values(value: Any, *, with_keys: bool = False) -> Iterator[str]:
    if isinstance(value, Value):
        value = [item for name, item in value if name not in _NOT_WORDS]
    if isinstance(value, dict):
        value = list(value.items() if with_keys else value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from _values(item, with_keys=with_keys)
    elif isinstance(value, str | int | float) and not isinstance(value, bool):
        yield str(value)
