"""Values that were read from JSON, or will be written as it."""

import json
from typing import Any

from minutebook_events.base import JsonObject


def json_equal(one: Any, other: Any) -> bool:
    """Compares as JSON does. Python's `==` takes 0 for False and 1 for True."""
    return bool(one == other) and _booleans_agree(one, other)


def changed_keys(held: JsonObject, sent: JsonObject) -> JsonObject:
    """What `sent` would add to `held`, or change in it."""
    return {key: value for key, value in sent.items() if key not in held or not json_equal(held[key], value)}


def without_nulls(**fields: Any) -> JsonObject:
    return {name: value for name, value in fields.items() if value is not None}


def as_text(value: Any) -> str:
    """A string as it is, and anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _booleans_agree(one: Any, other: Any) -> bool:
    if isinstance(one, dict):
        return all(_booleans_agree(value, other[key]) for key, value in one.items())
    if isinstance(one, list):
        return all(map(_booleans_agree, one, other))
    return isinstance(one, bool) == isinstance(other, bool)
