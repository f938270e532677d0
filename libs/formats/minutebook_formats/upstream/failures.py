"""Sorts an upstream's failures into temporary ones, which are worth a retry, and permanent ones."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

from minutebook_events.errors import Refusal
from minutebook_events.json_text import parse_json
from minutebook_events.plain_text import decode_text

_TRANSIENT_STATUSES = {408, 409, 425, 429}
_CLIENTS_FAULT = {400, 413, 422}
_TOO_LONG = re.compile(
    r"context[_ ](length|size|window|limit)|max(imum)? (model|prompt|allowed|(allowed )?input) length"
    r"|(prompt|input) is too long|input token count.*exceeds|tokens exceed the configured limit"
    r"|reduce the length of the messages|exceeded model token limit|exceeds? the maximum number of tokens"
    r"|`inputs` tokens \+|model_max_prompt_tokens_exceeded|is too large to process",
    re.IGNORECASE,
)
_BAD_KEY = re.compile(r"API key (not valid|expired)|(incorrect|invalid|pass a valid) API key", re.IGNORECASE)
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
    message = str(fields.get("message") or fields.get("detail") or error or "no reason given")
    if isinstance(metadata := fields.get("metadata"), dict) and metadata.get("raw"):  # A router's own provider said it.
        message = f"{message}: {metadata['raw']}"
    message = message[:_LONGEST_MESSAGE]
    said = f"The model's server answered {status}: {message}"
    if status in (*_CLIENTS_FAULT, 500) and _TOO_LONG.search(f"{fields.get('code')} {message}"):
        return Refusal("context_length_exceeded", message, param=_param(fields))
    if status in _TRANSIENT_STATUSES or status >= 500:
        return TransientFailure(
            "rate_limit_exceeded" if status == 429 else "upstream_error", said, retry_after=retry_after
        )
    if status not in _CLIENTS_FAULT or _BAD_KEY.search(message):  # Gemini and xAI answer 400 to a bad key.
        return Refusal("upstream_refused", said)
    return Refusal("invalid_request", message, param=_param(fields))


def _param(error: dict[str, Any]) -> str | None:
    return error["param"] if isinstance(error.get("param"), str) else None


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
