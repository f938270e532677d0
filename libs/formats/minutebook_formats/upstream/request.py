"""The body that an upstream gets."""

import json
from collections.abc import Sequence

from pydantic_core import to_json

from minutebook_events.base import JsonObject
from minutebook_events.chat.events import Purpose
from minutebook_events.chat.state import Message
from minutebook_events.completion_run import CompletionRun
from minutebook_events.foreign_options import foreign_options
from minutebook_events.json_values import without_nulls
from minutebook_events.options import DEFAULT_MAX_TOKENS, SAMPLING_FIELDS, NamedTool, Options, OutputFormat
from minutebook_events.outcome import digest_of, estimate_tokens
from minutebook_events.parts import File, Image, ToolResult, length_of, text_of
from minutebook_formats.conversation import chat_tools
from minutebook_formats.effort import template_arguments
from minutebook_formats.upstream.turns import upstream_turns
from minutebook_settings import UpstreamModel

_TEMPLATE_ALLOWANCE = 1024
_TOKENS_PER_ATTACHMENT = 1000
_STREAMED = {"stream": True, "stream_options": {"include_usage": True}}
_SHAPING = {
    "upstream_model",
    "extra_body",
    "context_length",
    "format",
    "reads",
    "strict_roles",
    "send_template_arguments",
}


def with_upstream_name(name: str, model: UpstreamModel) -> UpstreamModel:
    return model.model_copy(update={"upstream_model": model.upstream_model or name})


def settings_digest(model: UpstreamModel) -> str:
    """Of every setting that a request depends on."""
    return digest_of(model.model_dump(mode="json", include=_SHAPING))


def is_watched(purpose: Purpose) -> bool:
    """Nobody reads a title, tags or follow-ups as they are written."""
    return purpose not in ("title", "tags", "follow_ups")


def request_body(
    model: UpstreamModel, messages: Sequence[Message], options: Options, so_far: CompletionRun, streamed: bool
) -> JsonObject:
    body = model.extra_body | foreign_options(options.extra_body) | _sampling(options)
    if options.raw:
        body |= {"prompt": text_of(messages[-1].parts) + so_far.raw_text} | without_nulls(logprobs=options.logprobs)
    else:
        body |= (
            _conversation(model, messages, options, so_far.raw_text)
            | _features(model, options)
            | _thinking(model, options)
        )
    if "max_tokens" not in body and "max_completion_tokens" not in body:
        body |= _default_limit(model.context_length, body)
    if so_far.raw_text and body.get("max_tokens"):
        body["max_tokens"] = max(body["max_tokens"] - so_far.usage.output_tokens, 1)
    return body | {"model": model.upstream_model} | (_STREAMED if streamed else {"stream": False})


def arguments_for_template(model: UpstreamModel, options: Options) -> JsonObject:
    asked = template_arguments(options.reasoning_effort, options.thinking, options.template_arguments)
    return {**model.extra_body.get("chat_template_kwargs", {}), **asked}


def estimate_prompt(messages: Sequence[Message], options: Options) -> int:
    parts = [part for message in messages for part in message.parts]
    parts += [inner for part in parts if isinstance(part, ToolResult) for inner in part.content]
    characters = sum(map(length_of, parts)) + (len(json.dumps(options.offered_tools)) if options.offered_tools else 0)
    attachments = sum(isinstance(part, Image | File) for part in parts)
    return estimate_tokens(characters) + 4 * len(messages) + _TOKENS_PER_ATTACHMENT * attachments


def _sampling(options: Options) -> JsonObject:
    sampling = {name: value for name, value in vars(options).items() if value is not None and name in SAMPLING_FIELDS}
    return sampling | without_nulls(stop=list(options.stop) or None)


def _conversation(model: UpstreamModel, messages: Sequence[Message], options: Options, written: str) -> JsonObject:
    turns = upstream_turns(model, messages)
    if not (written or options.continue_last):
        return {"messages": turns}
    begun = turns.pop() if options.continue_last else {"role": "assistant", "content": ""}
    begun["content"] = (text_of(messages[-1].parts) if options.continue_last else "") + written
    return {"messages": [*turns, begun], "continue_final_message": True, "add_generation_prompt": False}


def _features(model: UpstreamModel, options: Options) -> JsonObject:
    features = without_nulls(response_format=options.output_format and _response_format(options.output_format))
    if options.logprobs is not None:
        features |= {"logprobs": True} | without_nulls(top_logprobs=options.logprobs or None)
    # A server that does not parse calls may put tools in the prompt even under "none", so it gets none of them.
    if tools := options.tools if options.tool_choice == "none" and not model.format else options.offered_tools:
        choice = options.tool_choice
        named = {"type": "function", "function": {"name": choice.name}} if isinstance(choice, NamedTool) else choice
        if choice == "auto" and "tool_choice" in model.extra_body:
            named = None  # The operator's own choice is what keeps the server from parsing calls.
        features |= without_nulls(
            tools=chat_tools(tools), tool_choice=named, parallel_tool_calls=options.parallel_tool_calls
        )
    return features


def _response_format(format: OutputFormat) -> JsonObject:
    if format.json_schema is None:
        return {"type": "json_object"}
    described = without_nulls(name=format.name or "output", description=format.description, strict=format.strict)
    return {"type": "json_schema", "json_schema": described | {"schema": format.json_schema}}


def _thinking(model: UpstreamModel, options: Options) -> JsonObject:
    if not model.send_template_arguments:
        own = model.extra_body.get("chat_template_kwargs", {}) | options.template_arguments
        return without_nulls(reasoning_effort=options.reasoning_effort, chat_template_kwargs=own or None)
    arguments = arguments_for_template(model, options)
    # Servers merge the top-level effort into the template's arguments, so it goes only where it agrees with them.
    effort = options.reasoning_effort if arguments.get("reasoning_effort") == options.reasoning_effort else None
    if options.reasoning_effort == "none" and arguments.get("thinking_mode") == "disabled":
        effort = "none"
    return without_nulls(reasoning_effort=effort, chat_template_kwargs=arguments or None)


def _default_limit(context_length: int | None, body: JsonObject) -> JsonObject:
    """Servers refuse a limit that does not fit, so ours goes only where it surely does: a token is a byte at least."""
    if context_length and context_length > DEFAULT_MAX_TOKENS:
        sent = to_json(body)
        if context_length - len(sent) - _TEMPLATE_ALLOWANCE >= DEFAULT_MAX_TOKENS and b'"image_url"' not in sent:
            return {"max_tokens": DEFAULT_MAX_TOKENS}
    # Left out of a text completion, the limit would be 16.
    return {"max_tokens": None} if "prompt" in body else {}
