"""How a response ended: its reason or its failure, its usage, and its own fields."""

from typing import Any

from minutebook_events.base import JsonObject
from minutebook_events.errors import Refusal
from minutebook_events.outcome import FinishReason, Usage
from minutebook_formats.upstream.failures import connection_failure, from_frame
from minutebook_formats.upstream.target import Target

_CUT_SHORT: dict[str, FinishReason] = {"content_filter": "content_filter"}
_STATUSES = {"rate_limit_exceeded": 429, "too_many_requests": 429, "insufficient_quota": 403}
_MAY_PASS = ("server", "timeout", "overloaded", "slow_down", "unavailable", "capacity", "internal")
# minutebook answers for these itself, and the vendor's values would tell of the operator's request.
_NOT_PASSED_ON = {
    *("id", "object", "created_at", "completed_at", "status", "error", "output", "output_text", "usage", "model"),
    *("instructions", "tools", "tool_choice", "parallel_tool_calls", "text", "max_output_tokens", "max_tool_calls"),
    *("store", "background", "previous_response_id", "conversation", "prompt", "truncation", "top_logprobs"),
    *("metadata", "user", "safety_identifier", "prompt_cache_key"),
}


def reason_of(response: JsonObject) -> FinishReason:
    """Raises Refusal for a response that failed, or whose status is no ending."""
    status = response.get("status")
    if status == "failed" or response.get("error"):
        raise failure_of(response.get("error") or {})
    if status == "incomplete" or response.get("incomplete_details"):
        return _CUT_SHORT.get(str((response.get("incomplete_details") or {}).get("reason")), "length")
    if status != "completed":
        raise connection_failure(f"ended the reply with the status {str(status)[:100]!r}")
    return "stop"


def failure_of(error: Any) -> Refusal:
    """A failure in a stream has a code and no status."""
    if not isinstance(error, dict) or not isinstance(code := error.get("code"), str):
        return from_frame({"error": error})
    status = _STATUSES.get(code, 500 if any(word in code for word in _MAY_PASS) else 400)
    message = str(error.get("message") or code)
    refusal = from_frame({"error": error | {"code": status, "message": message}})
    if code == "context_length_exceeded":
        return Refusal("context_length_exceeded", refusal.problem.message, param="input")
    return refusal


def usage_of(usage: Any) -> Usage | None:
    if not isinstance(usage, dict) or not (usage.get("input_tokens") or usage.get("output_tokens")):
        return None
    read, written = usage.get("input_tokens") or 0, usage.get("output_tokens") or 0
    cache = usage.get("input_tokens_details") or {}
    reasoning = (usage.get("output_tokens_details") or {}).get("reasoning_tokens") or 0
    is_counted_apart = usage.get("total_tokens") == read + written + reasoning  # As xAI does.
    return Usage(
        input_tokens=read,
        output_tokens=written + (reasoning if is_counted_apart else 0),
        cached_tokens=cache.get("cached_tokens") or 0,
        cache_write_tokens=cache.get("cache_write_tokens") or 0,
        reasoning_tokens=reasoning,
    )


def own_fields_of(response: JsonObject, target: Target) -> JsonObject:
    hidden = _NOT_PASSED_ON | target.extra_body.keys() - {"service_tier", "reasoning"}
    return {name: value for name, value in response.items() if name not in hidden and value is not None}
