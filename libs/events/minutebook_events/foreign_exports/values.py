"""Values out of free-form JSON, in which any of them may be anything."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from minutebook_events.base import JsonObject

_YEAR_5000 = 95_617_584_000


def an_object(value: Any) -> JsonObject:
    return value if isinstance(value, dict) else {}


def a_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def objects_in(value: Any) -> list[JsonObject]:
    return [each for each in a_list(value) if isinstance(each, dict)]


def a_string(*values: Any) -> str:
    """The first that is a string, and not empty."""
    return next((value for value in values if isinstance(value, str) and value), "")


def an_id(*values: Any) -> str:
    return a_string(*(str(value) if type(value) is int else value for value in values))


def time_in(value: Any) -> datetime | None:
    """ISO 8601, or Unix time in seconds, or in thousandths, millionths or billionths of them."""
    if isinstance(value, str):
        with suppress(ValueError):
            time = datetime.fromisoformat(value)
            value = (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
        with suppress(ValueError):
            value = float(value)
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < _YEAR_5000 * 10**9:
        return None
    while value >= _YEAR_5000:
        value /= 1000
    return datetime.fromtimestamp(value, UTC)
