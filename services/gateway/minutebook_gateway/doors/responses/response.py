"""A reply, as the response object. Streams, polls and replays all show this one function's result."""

from collections.abc import Sequence

from minutebook_events.base import JsonObject
from minutebook_events.chat.reply import CompletionOutcome
from minutebook_events.chat.state import Message
from minutebook_events.errors import Code
from minutebook_events.outcome import Usage
from minutebook_formats.upstream.responses.items import own_fields
from minutebook_gateway.doors.responses.ids import response_id
from minutebook_gateway.doors.responses.items import items_of

_CUT_SHORT = {
    **dict.fromkeys(("length", "context_full", "paused"), "max_output_tokens"),
    **dict.fromkeys(("content_filter", "refusal"), "content_filter"),
}
# The SDK admits only a few codes here, so ours goes in `type`.
_CODES: dict[Code, str] = {
    "invalid_request": "invalid_prompt",
    "context_length_exceeded": "context_length_exceeded",  # Not the SDK's, but what OpenAI sends and Codex knows.
    "guardrail_tripped": "invalid_prompt",
    "rate_limit_exceeded": "rate_limit_exceeded",
}


def empty_response(chat_id: str, reply: Message, status: str) -> JsonObject:
    """The response before it has any output."""
    request = reply.extras["request"]
    assert reply.reply is not None
    return {
        "id": response_id(chat_id, reply.id),
        "object": "response",
        "created_at": int(reply.created_at.timestamp()),
        "completed_at": None,
        "status": status,
        "incomplete_details": None,
        "error": None,
        "output": [],
        "usage": None,
        "service_tier": "default",
        **request,
        "model": request["model"] or reply.reply.model,
    }


def response_of(chat_id: str, message: Message, *, report_cached: bool) -> JsonObject:
    assert message.reply is not None
    output = [item for _, item in items_of(chat_id, message)]
    response = empty_response(chat_id, message, "in_progress") | {"output": output}
    if message.reply.status == "active":
        return response
    outcomes = outcomes_of(message)
    response["usage"], last = usage_of(outcomes, report_cached=report_cached), outcomes[-1]
    if problem := message.reply.problem:
        is_polled = response["background"] and problem.code == "context_length_exceeded"
        code = "invalid_prompt" if is_polled else _CODES.get(problem.code, "server_error")
        error = {"code": code, "message": problem.message, "type": problem.code}
        return response | {"status": "failed", "error": error}
    if message.reply.status == "cancelled":
        return response | {"status": "cancelled"}
    vendors = own_fields(last.opaque)
    response |= vendors | {"reasoning": response["reasoning"] | vendors.get("reasoning", {})}
    if last.reason in _CUT_SHORT:
        details = response["incomplete_details"] or {"reason": _CUT_SHORT[last.reason]}
        return response | {"status": "incomplete", "incomplete_details": details}
    return response | {"status": "completed", "completed_at": int(last.timings.closed_at.timestamp())}


def outcomes_of(message: Message) -> list[CompletionOutcome]:
    completions = message.reply.completions if message.reply else ()
    return [completion.outcome for completion in completions if completion.outcome]


def usage_of(outcomes: Sequence[CompletionOutcome], *, report_cached: bool) -> JsonObject:
    total = sum((outcome.usage for outcome in outcomes), Usage())
    costs = [outcome.cost for outcome in outcomes if outcome.cost is not None]
    return {
        "input_tokens": total.input_tokens,
        "input_tokens_details": {
            "cached_tokens": total.cached_tokens if report_cached else 0,
            "cache_write_tokens": total.cache_write_tokens if report_cached else 0,
        },
        "output_tokens": total.output_tokens,
        "output_tokens_details": {"reasoning_tokens": total.reasoning_tokens},
        "total_tokens": total.input_tokens + total.output_tokens,
        **({"cost": sum(costs)} if costs else {}),
    }
