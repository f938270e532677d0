"""Tools for a server that would drop them, or would not enforce a choice among them.

The tools are described in the system message. A call that is required is asked for as JSON that fits a schema.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from secrets import token_hex
from typing import Any

from minutebook_events.base import JsonObject
from minutebook_events.chat.state import Message
from minutebook_events.errors import Refusal
from minutebook_events.json_text import json_object_in
from minutebook_events.options import NamedTool, Options, OutputFormat
from minutebook_events.outcome import FinishReason
from minutebook_events.parts import Part, Text, ToolCall, ToolResult, text_of
from minutebook_events.progress import Progress, TextDelta, TokensGenerated, ToolCallDelta
from minutebook_formats.call_writer import write_calls
from minutebook_formats.families import FAMILIES, Family
from minutebook_formats.parser import ParsedCall
from minutebook_formats.parser.deltas import OutputParser
from minutebook_formats.prompt.tool_prompt import results_as_text, tool_instructions
from minutebook_formats.prompt.turns import decoded_arguments
from minutebook_formats.upstream.base import AnswerReader, Prompt
from minutebook_formats.upstream.target import Target

_USUAL_FAMILY = "hermes"
_MUST_CALL = 'Reply with a call of one of these functions, as JSON with its "name" and its "arguments":\n{tools}'
_NO_TOOLS = {"tools": (), "tool_choice": None, "allowed_tools": None, "parallel_tool_calls": None}


def needs_prompted_tools(target: Target, options: Options) -> bool:
    if not target.takes_tools:
        return not (options.raw or options.encoding)
    return not target.row.enforces_tool_choice and bool(_required_tools(options))


def with_prompted_tools(target: Target, prompt: Prompt) -> Prompt:
    family, options = FAMILIES[target.format or _USUAL_FAMILY], prompt.options.model_copy(update=_NO_TOOLS)
    syntax = family if prompt.options.offered_tools else None
    messages = list(prompt.messages if target.takes_tools else _with_calls_as_text(prompt.messages, syntax))
    if required := _required_tools(prompt.options):
        messages = _instructed(messages, _MUST_CALL.format(tools=json.dumps(required, ensure_ascii=False)))
        options = options.model_copy(update={"output_format": OutputFormat(json_schema=_call_schema(required))})
    elif offered := prompt.options.offered_tools:
        messages = _instructed(messages, tool_instructions(offered, family))
    return replace(prompt, messages=messages, options=options)


class PromptedCallReader(AnswerReader):
    """Finds the calls in the text that another reader gives."""

    def __init__(self, inner: AnswerReader, target: Target, prompt: Prompt) -> None:
        self._inner, self._required = inner, _required_tools(prompt.options)
        family = target.format or (_USUAL_FAMILY if prompt.options.offered_tools else None)
        self._parser = OutputParser(family, prompt.options, in_reasoning=False, so_far=prompt.so_far)
        self._held: list[str] = []

    def feed(self, chunk: JsonObject) -> list[Progress]:
        return self._reread(self._inner.feed(chunk))

    def finish(self) -> tuple[list[Progress], FinishReason]:
        events, reason = self._inner.finish()
        events = self._reread(events)
        if not self._required:
            deltas, reason = self._parser.finish(reason)
            return [*events, *deltas], reason
        call = json_object_in("".join(self._held)) or {}
        if isinstance(call.get("arguments"), dict) and call.get("name") in [each["name"] for each in self._required]:
            arguments = json.dumps(call["arguments"], ensure_ascii=False)
            delta = ToolCallDelta(index=0, id=f"call_{token_hex(12)}", name=call["name"], arguments=arguments)
            return [*events, delta], "tool_calls"
        if reason == "stop":
            raise Refusal("upstream_error", "The model's server did not make the tool call that was required.")
        return events, reason

    def _reread(self, events: list[Progress]) -> list[Progress]:
        vars(self).update({name: getattr(self._inner, name) for name in AnswerReader.__annotations__})
        kept: list[Progress] = [event for event in events if not isinstance(event, TextDelta)]
        text = "".join(event.text for event in events if isinstance(event, TokensGenerated))
        if self._required:
            self._held.append(text)
            return kept
        return [*kept, *self._parser.feed(text)] if text else kept


def _required_tools(options: Options) -> list[JsonObject]:
    if isinstance(choice := options.tool_choice, NamedTool):
        return [tool for tool in options.offered_tools if tool.get("name") == choice.name]
    return list(options.offered_tools) if choice == "required" else []


def _call_schema(tools: Sequence[JsonObject]) -> JsonObject:
    calls, definitions = [], {}
    for index, tool in enumerate(tools):
        place = f"#/$defs/arguments{index}"
        definitions[f"arguments{index}"] = {"type": "object"} | _moved(
            tool.get("parameters") or {"properties": {}}, place
        )
        fields = {"name": {"const": tool["name"]}, "arguments": {"$ref": place}}
        calls.append({"type": "object", "properties": fields, "required": [*fields], "additionalProperties": False})
    return {"anyOf": calls, "$defs": definitions}


def _moved(schema: Any, place: str) -> Any:
    """The schema, with its references corrected for a new place in a larger one."""
    if isinstance(schema, list):
        return [_moved(item, place) for item in schema]
    if not isinstance(schema, dict):
        return schema
    moved = {name: _moved(value, place) for name, value in schema.items()}
    if isinstance(reference := schema.get("$ref"), str) and reference.startswith("#"):
        moved["$ref"] = place + reference[1:]
    return moved


def _instructed(messages: list[Message], instructions: str) -> list[Message]:
    first = messages[0]
    if first.role in ("system", "developer"):
        return [_as("system", first, [Text(text=f"{text_of(first.parts)}\n\n{instructions}")]), *messages[1:]]
    return [_as("system", first, [Text(text=instructions)]), *messages]


def _with_calls_as_text(messages: Sequence[Message], family: Family | None) -> Iterator[Message]:
    names: dict[str, str] = {}
    pieces = [(message, part) for message in messages for part in message.parts or (Text(text=""),)]
    for _, group in groupby(pieces, lambda piece: isinstance(piece[1], ToolResult) or id(piece[0])):
        (message, *_), parts = zip(*group, strict=True)
        if isinstance(parts[0], ToolResult):
            text = results_as_text((names.get(each.call_id, "call"), _result_text(each)) for each in parts)
            shown = [inner for each in parts for inner in each.content if not isinstance(inner, Text)]
            yield _as("user", message, [Text(text=text), *shown])
        elif calls := [part for part in parts if isinstance(part, ToolCall)]:
            names |= {call.id: call.name for call in calls}
            text = "\n".join(filter(None, (text_of(parts), _written(calls, family))))
            yield _as("assistant", message, [Text(text=text)])
        else:
            yield message.model_copy(update={"parts": parts})


def _written(calls: Sequence[ToolCall], family: Family | None) -> str:
    """With no family they are in plain words, because a model that may call nothing would still imitate the syntax."""
    if family is None:
        return "\n".join(f"I will call the function {call.name} with {call.arguments}." for call in calls)
    return write_calls(family, [ParsedCall(call.name, decoded_arguments(call.arguments) or {}) for call in calls])


def _result_text(result: ToolResult) -> str:
    return ("The tool failed. " if result.is_error else "") + text_of(result.content)


def _as(role: str, message: Message, parts: Sequence[Part]) -> Message:
    return message.model_copy(update={"role": role, "parts": tuple(parts), "name": None})
