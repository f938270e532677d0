"""The body that a Chat Completions upstream gets."""

import json

from pydantic_core import to_json

from minutebook_events.base import JsonObject
from minutebook_events.foreign_options import foreign_options
from minutebook_events.json_values import without_nulls
from minutebook_events.options import DEFAULT_MAX_TOKENS, SAMPLING_FIELDS, NamedTool, Options, OutputFormat
from minutebook_events.parts import text_of
from minutebook_formats.conversation import chat_tools
from minutebook_formats.prompt.turns import joined_content
from minutebook_formats.upstream.base import Prompt
from minutebook_formats.upstream.chat.fields import hints, taken_fields
from minutebook_formats.upstream.chat.reasoning import reasoning_fields, turns_reasoning_off
from minutebook_formats.upstream.chat.turns import upstream_turns
from minutebook_formats.upstream.efforts import efforts_of
from minutebook_formats.upstream.target import Target

_TEMPLATE_ALLOWANCE = 1024
_ROOM_TO_REASON = 3584
_LIMITS = ("max_tokens", "max_completion_tokens")


def request_body(target: Target, prompt: Prompt) -> JsonObject:
    options, dialect = prompt.options, target.row.chat
    asked = foreign_options(options.extra_body) | _sampling(options)
    if options.raw:
        content = {"prompt": text_of(prompt.messages[-1].parts) + prompt.so_far.raw_text}
        asked |= without_nulls(logprobs=options.logprobs)
    else:
        reasoning, tools = reasoning_fields(target, options), _tools(target, options)
        content = _conversation(target, prompt) | tools | reasoning | _response_format(target, options)
        asked |= without_nulls(
            logprobs=None if options.logprobs is None else True,
            parallel_tool_calls=options.parallel_tool_calls if tools else None,
            chat_template_kwargs=None if target.send_template_arguments else reasoning.get("chat_template_kwargs"),
        )
        content |= without_nulls(top_logprobs=options.logprobs or None)
        if options.adaptable and not turns_reasoning_off(reasoning):
            asked = _with_room_to_reason(target, asked)
    taken = taken_fields(target, options, asked)
    limit = taken.pop("max_tokens", None)
    renamed = {dialect.renamed.get(name, name): value for name, value in taken.items()}
    body = hints(target, options) | target.extra_body | renamed | content | {"model": target.model}
    body = _with_limit(target, prompt, body, limit) | {"stream": prompt.streamed}
    if prompt.streamed and not dialect.reports_usage_unasked and "stream_options" not in target.refused:
        body["stream_options"] = {"include_usage": True}
    return body


def begun_text(prompt: Prompt) -> str:
    """What the model is to go on from."""
    given = text_of(prompt.messages[-1].parts) if prompt.options.continue_last else ""
    return given + prompt.so_far.raw_text


def _sampling(options: Options) -> JsonObject:
    sampling = {name: value for name, value in vars(options).items() if value is not None and name in SAMPLING_FIELDS}
    return sampling | without_nulls(stop=list(options.stop) or None)


def _with_room_to_reason(target: Target, asked: JsonObject) -> JsonObject:
    """A model that reasons regardless would spend a small limit on that, and may take no temperature."""
    if (known := efforts_of(target)) == () or target.row.listed_as is None:
        return asked
    kept = {name: value for name, value in asked.items() if not (known and name == "temperature")}
    return kept | ({"max_tokens": asked["max_tokens"] + _ROOM_TO_REASON} if "max_tokens" in asked else {})


def _conversation(target: Target, prompt: Prompt) -> JsonObject:
    options, how = prompt.options, target.row.chat.continues_by
    turns = upstream_turns(target, prompt.messages, continues=options.continue_last)
    if (format := options.output_format) and _is_schema_in_words(target, format):
        turns = _with_instruction(turns, f"Answer in JSON that fits this schema: {json.dumps(format.json_schema)}")
    if not (prompt.so_far.raw_text or options.continue_last):
        return {"messages": turns}
    begun = (turns.pop() if options.continue_last else {"role": "assistant"}) | {"content": begun_text(prompt)}
    flags = {"continue_final_message": True, "add_generation_prompt": False} if how == "flags" else {}
    return {"messages": [*turns, begun | {"prefix": True} if how == "prefix" else begun], **flags}


def _with_instruction(turns: list[JsonObject], text: str) -> list[JsonObject]:
    if turns and turns[0]["role"] == "system":
        return [turns[0] | {"content": joined_content(turns[0]["content"], text)}, *turns[1:]]
    return [{"role": "system", "content": text}, *turns]


def _tools(target: Target, options: Options) -> JsonObject:
    choice, dialect = options.tool_choice, target.row.chat
    # A server that does not parse calls may put tools in the prompt even under "none", so it gets none of them.
    if not (tools := options.tools if choice == "none" and not target.format else options.offered_tools):
        return {}
    if isinstance(choice, NamedTool) and not dialect.enforces_named_tool:
        tools, choice = tuple(tool for tool in tools if tool["name"] == choice.name), "required"
    named = {"type": "function", "function": {"name": choice.name}} if isinstance(choice, NamedTool) else choice
    if choice == "auto" and "tool_choice" in target.extra_body:
        named = None  # The operator's own choice is what keeps the server from parsing calls.
    offered = chat_tools(tools if dialect.fields is None else map(_with_properties, tools))
    if options.api_extras and "cache_control" in dialect.carried and "cache_control" not in target.refused:
        marks = {
            each.get("name"): each["cache_control"] for each in options.api_extras.tools if "cache_control" in each
        }
        offered = [each | without_nulls(cache_control=marks.get(each["function"]["name"])) for each in offered]
    return without_nulls(tools=offered, tool_choice=named)


def _with_properties(tool: JsonObject) -> JsonObject:
    """Vendors refuse a function's schema that names none."""
    schema = tool.get("parameters") or {}
    if "properties" in schema or "$ref" in schema:
        return tool
    return tool | {"parameters": {"type": "object", **schema, "properties": {}}}


def _is_schema_in_words(target: Target, format: OutputFormat) -> bool:
    """A strict schema is a promise, so only the server may turn it down."""
    is_enforced = target.row.chat.enforces_schemas and "json_schema" not in target.refused
    return format.json_schema is not None and not (is_enforced or format.strict)


def _response_format(target: Target, options: Options) -> JsonObject:
    if (format := options.output_format) is None:
        return {}
    if format.json_schema is None or _is_schema_in_words(target, format):
        return {"response_format": {"type": "json_object"}}
    described = without_nulls(name=format.name or "output", description=format.description, strict=format.strict)
    return {"response_format": {"type": "json_schema", "json_schema": described | {"schema": format.json_schema}}}


def _with_limit(target: Target, prompt: Prompt, body: JsonObject, asked: int | None) -> JsonObject:
    """One limit, under the name that the provider reads, and no higher than the model can go."""
    name = target.row.chat.renamed.get("max_tokens", "max_tokens")
    if "max_tokens" in target.refused or "max_completion_tokens" in target.extra_body:
        name = "max_completion_tokens"
    if prompt.options.raw or "max_completion_tokens" in target.refused:
        name = "max_tokens"
    limit = asked or next(filter(None, map(body.get, _LIMITS)), None) or _default_limit(target, body)
    body = {field: value for field, value in body.items() if field not in _LIMITS}
    if limit is None or "limit" in target.refused:  # Left out of a text completion, the limit would be 16.
        return body | {name: None} if prompt.options.raw else body
    if prompt.so_far.raw_text:
        limit = max(limit - prompt.so_far.usage.output_tokens, 1)
    return body | {name: min(limit, target.max_output_tokens or limit)}


def _default_limit(target: Target, body: JsonObject) -> int | None:
    """Servers refuse a limit that does not fit, so ours goes only where it surely does: a token is a byte at least."""
    limit, length = target.max_output_tokens or DEFAULT_MAX_TOKENS, target.context_length or 0
    if not target.row.chat.has_no_output_limit or length <= limit:
        return None
    sent = to_json(body)
    return limit if length - len(sent) - _TEMPLATE_ALLOWANCE >= limit and b'"image_url"' not in sent else None
