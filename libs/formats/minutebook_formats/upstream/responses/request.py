"""The body that a Responses upstream gets."""

import re
from collections.abc import Iterator, Sequence

from minutebook_events.base import JsonObject
from minutebook_events.chat.state import Message
from minutebook_events.errors import Refusal
from minutebook_events.foreign_options import foreign_options
from minutebook_events.json_values import without_nulls
from minutebook_events.opaque import ApiExtras, extras_for
from minutebook_events.options import Options, OutputFormat
from minutebook_events.parts import text_of
from minutebook_formats.effort import THINKING_KEYS, nearest_level, thinking_flag
from minutebook_formats.upstream.efforts import efforts_of
from minutebook_formats.upstream.responses.input import input_items
from minutebook_formats.upstream.responses.items import API
from minutebook_formats.upstream.responses.stored_objects import refuse_stored_objects
from minutebook_formats.upstream.responses.tools import tool_fields
from minutebook_formats.upstream.target import Target

ENCRYPTED_REASONING = "reasoning.encrypted_content"
EARLIER_REASONING = "earlier reasoning"

_FEWEST_TOKENS = 16
_ROOM_TO_REASON = 4096
# Each with the values at which it does nothing.
_LACKING: dict[str, tuple[object, ...]] = {
    **dict.fromkeys(("stop", "logit_bias", "seed"), ((), {})),
    **dict.fromkeys(("min_p", "presence_penalty", "frequency_penalty", "ignore_eos", "raw", "continue_last"), (0,)),
    "top_k": (0, -1),
    "repetition_penalty": (1,),
}
_SHARED_WITH_CHAT = ("prompt_cache_key", "prompt_cache_retention", "service_tier", "safety_identifier")
_FOREIGN = ("verbosity", "moderation")
_OURS = {"model", "input", "instructions", "tools", "tool_choice", "stream", "stream_options", "store", "background"}
# A proxy in front of the model may take such a field as where to call, or as whom.
_FOR_A_PROXY = re.compile(
    r"(^|_)(url|base|host|endpoint|proxy|headers?|credentials?|secret|auth\w*|fallbacks|provider|deployment\w*)($|_)"
    r"|^(api|aws|azure|vertex|litellm|mock|extra|ssl|client_id|tenant|organization|model_list|user_config)"
    r"|^(models|route|plugins)$|callback|^(?!prompt_cache_key$).*_(key|token)$"
)


def request_body(target: Target, messages: Sequence[Message], options: Options, streamed: bool) -> JsonObject:
    for name in lacking(options):
        raise Refusal(
            "invalid_request", f"This model is reached by the Responses API, which has no `{name}`.", param=name
        )
    extras = extras_for(options.api_extras, API)
    has_instructions = extras and messages and messages[0].id == "" and messages[0].role == "system"
    with_reasoning = EARLIER_REASONING not in target.refused
    items = input_items(messages[1:] if has_instructions else messages, target.provider, with_reasoning=with_reasoning)
    given = {name: value for name, value in _given(options, extras).items() if f"unknown={name}" not in target.refused}
    body = given | {"input": items} | tool_fields(options, extras, items)
    refuse_stored_objects(body, messages, target.provider)

    usual: JsonObject = {"store": False} | body | target.extra_body
    reasoning = _reasoning(target, options, usual.get("reasoning", {}), given.get("reasoning", {}), extras)
    own = without_nulls(
        instructions=text_of(messages[0].parts) if has_instructions else None,
        max_output_tokens=_limit(target, options, reasoning),
        top_logprobs=options.logprobs or None,
        **_sampling(target, options),
    )
    nested = {
        "reasoning": reasoning,
        "text": _text(options, given.get("text", {}) | usual.get("text", {})),
        "include": _included(target, options, [*given.get("include", ()), *usual.get("include", ())]),
    }
    body = {name: value for name, value in (usual | own | nested).items() if value or name not in nested}
    return body | {"model": target.model, "input": items, "stream": streamed}


def lacking(options: Options) -> Iterator[str]:
    """The names of what these options ask for, and this API cannot do."""
    for name, neutral in _LACKING.items():
        if (value := getattr(options, name)) is not None and value not in neutral:
            yield name
    yield from (name for name in foreign_options(options.extra_body) if name not in _FOREIGN)
    yield from ["chat_template_kwargs"] * any(name not in THINKING_KEYS for name in options.template_arguments)


def _given(options: Options, extras: ApiExtras | None) -> JsonObject:
    """What the client asks for beyond what minutebook models."""
    fields = without_nulls(moderation=options.extra_body.get("moderation"))
    if extras is None:
        others = options.api_extras.fields if options.api_extras and options.api_extras.api == "chat" else {}
        return fields | {name: others[name] for name in _SHARED_WITH_CHAT if name in others}
    for name, shape in (("reasoning", dict), ("text", dict), ("include", list)):
        if not isinstance(extras.fields.get(name, shape()), shape):
            raise Refusal("invalid_request", f"`{name}` is not in the shape that the Responses API has.", param=name)
    passed = (name for name in extras.fields if name not in _OURS and not _FOR_A_PROXY.search(name.lower()))
    return fields | {name: extras.fields[name] for name in passed}


def _sampling(target: Target, options: Options) -> JsonObject:
    if options.adaptable and (efforts_of(target) or "temperature" in target.refused):
        return {}
    return {"temperature": options.temperature, "top_p": options.top_p}


def _reasoning(
    target: Target, options: Options, usual: JsonObject, given: JsonObject, extras: ApiExtras | None
) -> JsonObject:
    known = efforts_of(target)
    if known == () or "reasoning" in target.refused:
        return {}
    thinks = thinking_flag(options.template_arguments) if options.thinking is None else options.thinking
    effort: str | None = "none" if thinks is False else options.reasoning_effort
    if thinks and effort in (None, "none"):
        effort = "medium"
    if effort and known and effort not in known:
        effort = nearest_level(effort, known)
    if f"effort={effort}" in target.refused:
        effort = None
    # Other APIs show reasoning whenever it is asked for, and this one only as a summary.
    shows = extras is None and effort not in (None, "none") and thinks is not False and "summary" not in target.refused
    return without_nulls(summary="auto" if shows else None) | given | usual | without_nulls(effort=effort)


def _limit(target: Target, options: Options, reasoning: JsonObject) -> int | None:
    if (limit := options.max_tokens) is None:
        return None
    if options.adaptable and efforts_of(target) != () and reasoning.get("effort") != "none":
        limit += _ROOM_TO_REASON
    return max(min(limit, target.max_output_tokens or limit), _FEWEST_TOKENS)


def _text(options: Options, usual: JsonObject) -> JsonObject:
    format = options.output_format and _format(options.output_format)
    return usual | without_nulls(verbosity=options.extra_body.get("verbosity"), format=format)


def _format(format: OutputFormat) -> JsonObject:
    if format.json_schema is None:
        return {"type": "json_object"}
    described = without_nulls(name=format.name or "output", description=format.description, strict=bool(format.strict))
    return {"type": "json_schema", **described, "schema": format.json_schema}


def _included(target: Target, options: Options, asked: Sequence[str]) -> list[str]:
    names = [*map(str, asked), ENCRYPTED_REASONING, *["message.output_text.logprobs"] * (options.logprobs is not None)]
    has_none = efforts_of(target) == () or ENCRYPTED_REASONING in target.refused
    return [name for name in dict.fromkeys(names) if not (has_none and name == ENCRYPTED_REASONING)]
