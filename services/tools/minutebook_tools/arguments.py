"""Checks a call's arguments against its tool's schema, which may be untrusted."""

from collections.abc import Iterator
from typing import Any

import regex
from jsonschema import Draft202012Validator, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry

from minutebook_events.base import JsonObject

_PATTERN_TIMEOUT = 1.0
_LONGEST_FAULT = 500


def validation_error_in(arguments: JsonObject, schema: JsonObject) -> str | None:
    """Returns the validation error, if any.

    If the schema cannot be applied, the tool is left to check its arguments. No `$ref` is ever fetched.
    """
    try:
        dialect = validators.validator_for(schema, Draft202012Validator)
        validator = validators.extend(dialect, {"pattern": _pattern})  # type: ignore[no-untyped-call]
        fault = best_match(validator(schema, registry=Registry()).iter_errors(arguments))
    except Exception:
        return None
    if fault is None:
        return None
    place = "".join(f"{step}: " for step in fault.absolute_path)
    return f"The arguments do not fit: {place}{fault.message[-_LONGEST_FAULT:]}"


def _pattern(_: object, pattern: str, value: Any, __: object) -> Iterator[ValidationError]:
    """Matches a pattern with a time limit, since Python's own `re` can block the whole process for hours."""
    if isinstance(value, str) and not regex.search(pattern, value, timeout=_PATTERN_TIMEOUT, concurrent=True):
        yield ValidationError(f"{value!r} does not match {pattern!r}")
