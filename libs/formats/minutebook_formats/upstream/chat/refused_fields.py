"""Finds, in a server's refusal, a field that the request can do without.

No table knows every model: an Azure deployment may have any name, and a generic server may be anything.
"""

import re
from collections.abc import Iterator

from minutebook_events.base import JsonObject
from minutebook_events.errors import Problem
from minutebook_events.options import Options
from minutebook_formats.upstream.base import RefusedField
from minutebook_formats.upstream.target import Target

_NOT_TAKEN = re.compile(
    r"unknown|unrecognized|unexpected|unsupported|unavailable|not (currently |be )?(support|permit|allow|enabl|disabl)"
    r"|extra_forbidden|must be one of|input should be|mandatory|invalid reasoning",
    re.IGNORECASE,
)
_LIMIT_TOO_HIGH = re.compile(r"max_(completion_)?tokens\W+(is too large|must be less than|is \[1, \d)")


def refused_field(target: Target, options: Options, body: JsonObject, problem: Problem) -> RefusedField | None:
    if _LIMIT_TOO_HIGH.search(problem.message) and (body.get("max_tokens") or body.get("max_completion_tokens")):
        return RefusedField("limit", lasting=False)  # The model's own is lower, so it keeps to the client's anyway.
    if problem.code != "invalid_request" or not _NOT_TAKEN.search(problem.message):
        return None
    said = f"{problem.param} {problem.message}"
    for word, field in _dispensable(target, options, body, said):
        is_named = re.search(rf"(?<![a-z_])({word.replace('_', '[_ ]?')})(?![a-z_])", said, re.IGNORECASE)
        if is_named and field.name not in (*target.refused, *target.extra_body):
            return field
    return None


def _dispensable(target: Target, options: Options, body: JsonObject, said: str) -> Iterator[tuple[str, RefusedField]]:
    """Each with the word for it. What a client chose is never lasting, so that one caller cannot change another's."""
    turns, ours = body.get("messages", ()), options.adaptable
    if "max_tokens" in body and "max_completion_tokens" in said:
        yield "max_tokens", RefusedField("max_tokens", lasting=True)
    if effort := body.get("reasoning_effort"):
        is_the_level = re.search(rf"\b{effort}\b|one of|should be", said)
        name = f"reasoning_effort={effort}" if is_the_level else "reasoning_effort"
        if "tools" not in said:  # To lose the reasoning for the sake of tools is the client's to decide.
            yield "reasoning_effort", RefusedField(name, lasting=ours and "tools" not in body)
    own: list[str] = [name for name in ("stream_options", "max_completion_tokens") if name in body]
    own += [name for name in ("reasoning_content", "reasoning", "thinking") if any(name in turn for turn in turns)]
    own += ["developer"] * any(turn["role"] == "developer" for turn in turns)
    own += ["temperature"] * (ours and "temperature" in body)
    yield from ((name, RefusedField(name, lasting=True)) for name in own)
    chosen: list[str] = [name for name in ("reasoning", "thinking", "parallel_tool_calls") if name in body]
    if target.row.chat.fields is None:
        chosen += [*sorted(target.row.chat.hints.intersection(body)), *sorted(target.row.chat.carried)]
    yield from ((name, RefusedField(name, lasting=False)) for name in chosen)
    if (format := options.output_format) and format.json_schema is not None and not format.strict:
        yield "response_format|json_schema", RefusedField("json_schema", lasting=False)
