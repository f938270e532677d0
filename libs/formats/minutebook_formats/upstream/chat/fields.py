"""Fits a request's optional fields to a provider. One that changes the answer is translated, or refused by name."""

from minutebook_events.base import JsonObject
from minutebook_events.errors import Refusal
from minutebook_events.options import Options
from minutebook_formats.upstream.target import Target

_NEUTRAL: dict[str, tuple[object, ...]] = {
    **dict.fromkeys(("presence_penalty", "frequency_penalty", "min_p", "ignore_eos"), (0,)),
    **dict.fromkeys(("temperature", "top_p", "repetition_penalty"), (1,)),
    "top_k": (-1, 0),
    "logit_bias": ({},),
    "parallel_tool_calls": (True, False),  # The answer's reader keeps to one call where that was asked.
}
"""The values at which a field can be left out."""
_SHARED_WITH_RESPONSES = ("prompt_cache_key", "prompt_cache_retention", "safety_identifier", "service_tier")


def taken_fields(target: Target, options: Options, asked: JsonObject) -> JsonObject:
    fields, taken = target.row.chat.fields, {}
    for name, value in asked.items():
        if name not in target.refused and (fields is None or name in fields):
            taken[name] = value
        elif not (options.adaptable or value in _NEUTRAL.get(name, ())):
            if fields is not None and name not in fields:
                raise not_taken(target, name)
            taken[name] = value  # It was learnt of another request. The server says whether it holds for this one.
    return taken


def hints(target: Target, options: Options) -> JsonObject:
    extras = options.api_extras
    if extras is None or extras.api not in ("chat", "responses"):
        return {}
    names = target.row.chat.hints.difference(target.refused)
    names = names if extras.api == "chat" else names.intersection(_SHARED_WITH_RESPONSES)
    return {name: value for name, value in extras.fields.items() if name in names}


def not_taken(target: Target, name: str) -> Refusal:
    return Refusal("invalid_request", f"This model's provider, {target.provider}, does not take `{name}`.", param=name)
