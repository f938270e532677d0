"""Sorts an upstream's failures into those that may pass and those that never will."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

from minutebook_events.errors import Code, Refusal
from minutebook_events.json_text import parse_json
from minutebook_events.plain_text import decode_text

_TRANSIENT_STATUSES = {408, 409, 425, 429}
_CLIENTS_FAULT = {400, 413, 422}
_TOO_LONG = re.compile(r"context[_ ](length|size|window)|maximum model length|prompt is too long", re.IGNORECASE)
_LONGEST_MESSAGE = 2000


class TransientFailure(Refusal):
    """Worth another try."""


class Stalled(TransientFailure):
    """The server is there and says nothing. It may be at work, and charging for it, so it is not asked again."""

    def __init__(self, seconds: float) -> None:
        super().__init__("upstream_error", f"The model's server sent nothing but keep-alives for {seconds:g} s.")


def connection_failure(what: str) -> TransientFailure:
    return TransientFailure("upstream_error", f"The model's server {what}.")


def from_response(status: int, headers: Mapping[str, str], body: bytes) -> Refusal:
    try:
        error = parse_json(body)
    except ValueError:
        error = decode_text(body, headers.get("content-type", ""))
    refusal = _classify(status, error, _retry_after(headers))
    return refusal.of(refusal.problem.model_copy(update={"upstream_status": status}))


def from_frame(frame: dict[str, Any]) -> Refusal:
    """An error in mid-stream has no status, but some servers put one in `code`."""
    error = _unwrapped(frame)
    code = error.get("code") if isinstance(error, dict) else None
    if isinstance(code, int) and 400 <= code < 600:
        return _classify(code, frame, None)
    invalid = isinstance(error, dict) and error.get("type") == "invalid_request_error"
    return _classify(400 if invalid else 500, frame, None)


def _classify(status: int, body: Any, retry_after: float | None) -> Refusal:
    error = _unwrapped(body)
    fields = error if isinstance(error, dict) else {}
    message = str(fields.get("message") or fields.get("detail") or error or "no reason given")[:_LONGEST_MESSAGE]
    said = f"The model's server answered {status}: {message}"
    if status in _TRANSIENT_STATUSES or status >= 500:
        return TransientFailure(
            "rate_limit_exceeded" if status == 429 else "upstream_error", said, retry_after=retry_after
        )
    if status not in _CLIENTS_FAULT:
        return Refusal("upstream_refused", said)
    code: Code = "context_length_exceeded" if _TOO_LONG.search(f"{fields.get('code')} {message}") else "invalid_request"
    return Refusal(code, message, param=fields["param"] if isinstance(fields.get("param"), str) else None)


def _unwrapped(body: Any) -> Any:
    body = body[0] if isinstance(body, list) and body else body
    return body.get("error") or body if isinstance(body, dict) else body


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(headers[name]) * unit):
                return max(seconds, 0)
    with suppress(KeyError, TypeError, ValueError):
        return max((parsedate_to_datetime(headers["retry-after"]) - datetime.now(UTC)).total_seconds(), 0)
    return None
