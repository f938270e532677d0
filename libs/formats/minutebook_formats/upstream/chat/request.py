"""The body that an upstream gets."""

from collections.abc import Sequence

from pydantic_core import to_json

from minutebook_events.base import JsonObject
from minutebook_events.chat.state import Message
from minutebook_events.completion_run import CompletionRun
from minutebook_events.foreign_options import foreign_options
from minutebook_events.json_values import without_nulls
from minutebook_events.options import DEFAULT_MAX_TOKENS, SAMPLING_FIELDS, NamedTool, Options, OutputFormat
from minutebook_events.parts import text_of
from minutebook_formats.conversation import chat_tools
from minutebook_formats.effort import template_arguments
from minutebook_formats.upstream.chat.turns import upstream_turns
from minutebook_formats.upstream.target import Target

_TEMPLATE_ALLOWANCE = 1024
_STREAMED = {"stream": True, "stream_options": {"include_usage": True}}


def request_body(
    target: Target, messages: Sequence[Message], options: Options, so_far: CompletionRun, streamed: bool
) -> JsonObject:
    body = target.extra_body | foreign_options(options.extra_body) | _sampling(options)
    if options.raw:
        body |= {"prompt": text_of(messages[-1].parts) + so_far.raw_text} | without_nulls(logprobs=options.logprobs)
    else:
        body |= (
            _conversation(target, messages, options, so_far.raw_text)
            | _features(target, options)
            | _thinking(target, options)
        )
    if "max_tokens" not in body and "max_completion_tokens" not in body:
        body |= _default_limit(target.context_length, body)
    if so_far.raw_text and body.get("max_tokens"):
        body["max_tokens"] = max(body["max_tokens"] - so_far.usage.output_tokens, 1)
    return body | {"model": target.model} | (_STREAMED if streamed else {"stream": False})


def arguments_for_template(target: Target, options: Options) -> JsonObject:
    asked = template_arguments(options.reasoning_effort, options.thinking, options.template_arguments)
    return {**target.extra_body.get("chat_template_kwargs", {}), **asked}


def _sampling(options: Options) -> JsonObject:
    sampling = {name: value for name, value in vars(options).items() if value is not None and name in SAMPLING_FIELDS}
    return sampling | without_nulls(stop=list(options.stop) or None)


def _conversation(target: Target, messages: Sequence[Message], options: Options, written: str) -> JsonObject:
    turns = upstream_turns(target, messages)
    if not (written or options.continue_last):
        return {"messages": turns}
    begun = turns.pop() if options.continue_last else {"role": "assistant", "content": ""}
    begun["content"] = (text_of(messages[-1].parts) if options.continue_last else "") + written
    return {"messages": [*turns, begun], "continue_final_message": True, "add_generation_prompt": False}


def _features(target: Target, options: Options) -> JsonObject:
    features = without_nulls(response_format=options.output_format and _response_format(options.output_format))
    if options.logprobs is not None:
        features |= {"logprobs": True} | without_nulls(top_logprobs=options.logprobs or None)
    # A server that does not parse calls may put tools in the prompt even under "none", so it gets none of them.
    if tools := options.tools if options.tool_choice == "none" and not target.format else options.offered_tools:
        choice = options.tool_choice
        named = {"type": "function", "function": {"name": choice.name}} if isinstance(choice, NamedTool) else choice
        if choice == "auto" and "tool_choice" in target.extra_body:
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


def _thinking(target: Target, options: Options) -> JsonObject:
    if not target.send_template_arguments:
        own = target.extra_body.get("chat_template_kwargs", {}) | options.template_arguments
        return without_nulls(reasoning_effort=options.reasoning_effort, chat_template_kwargs=own or None)
    arguments = arguments_for_template(target, options)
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
