"""Anthropic's envelope for an error."""

import re

from minutebook_events.base import JsonObject
from minutebook_events.errors import Problem
from minutebook_gateway.web.errors import status_of

_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
}
_OVERLOADED = 529
_TOO_LONG = "prompt is too long"
_ANTHROPICS_OWN = (_TOO_LONG, "input length and `max_tokens` exceed")
_LIMIT = re.compile(r"(?:context|model) (?:length|size|window)(?: is| of)? \(?(\d{1,12})")
_LENGTH = re.compile(r"(?:has|resulted in|contains(?: at least)?|request) \(?(\d{1,12}) (?:input )?tokens")


def error_body(problem: Problem) -> JsonObject:
    status = 503 if problem.upstream_status == _OVERLOADED else status_of(problem)
    kind = _TYPES.get(status, "invalid_request_error" if status < 500 else "api_error")
    message = _too_long(problem.message) if problem.code == "context_length_exceeded" else problem.message
    return {"type": "error", "error": {"type": kind, "message": message}}


def _too_long(said: str) -> str:
    """Agents compact their history when they read these words, and take from the numbers how much to drop."""
    if said.startswith(_ANTHROPICS_OWN):
        return said
    length, limit = _LENGTH.search(said), _LIMIT.search(said)
    if length and limit and int(length[1]) > int(limit[1]):
        return f"{_TOO_LONG}: {length[1]} tokens > {limit[1]} maximum. {said}"
    return f"{_TOO_LONG}: {said}"
