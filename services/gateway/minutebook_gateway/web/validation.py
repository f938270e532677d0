"""Checks a body against its model, and names the first mistake."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, Literal, TypeVar

from litestar.plugins.pydantic import PydanticInitPlugin
from pydantic import BaseModel, ValidationError
from pydantic_core import SchemaValidator

from minutebook_events.errors import Refusal

_Body = TypeVar("_Body", bound=BaseModel)
_MOST_MISTAKES = 1000
_UNKNOWN = "There is no such field, and it is refused rather than ignored"
_COLLECTIONS = ("list", "tuple", "set", "frozenset", "dict")


class BodyValidationPlugin(PydanticInitPlugin):
    """Has a route's `data` checked in the same way. An unknown field is refused at any depth, whatever its model."""

    @classmethod
    def decoders(cls, validate_strict: bool = False) -> list[tuple[Callable[[Any], bool], Callable[[Any, Any], Any]]]:
        strictly = partial(validated, extra="forbid")
        return [(lambda kind: isinstance(kind, type) and issubclass(kind, BaseModel), strictly)]


def validated(model: type[_Body], fields: dict[str, Any], extra: Literal["forbid"] | None = None) -> _Body:
    try:
        body: _Body = _validator(model).validate_python(fields, extra=extra)
    except ValidationError as invalid:
        raise _refusal(fields, invalid) from None
    return body


@cache
def _validator(model: type[BaseModel]) -> SchemaValidator:
    """Builds a validator that stops at a list's first bad item.

    pydantic's own reports all, at a gigabyte for a body of 2 MB.
    """
    return SchemaValidator(_with_fail_fast(model.__pydantic_core_schema__), _use_prebuilt=False)


def _with_fail_fast(schema: Any) -> Any:
    if type(schema) in (list, tuple):
        return type(schema)(map(_with_fail_fast, schema))
    if type(schema) is not dict:
        return schema
    kept = ("default", "metadata") if isinstance(schema.get("type"), str) else ()
    copy = {name: value if name in kept else _with_fail_fast(value) for name, value in schema.items()}
    return copy | {"fail_fast": True} if schema.get("type") in _COLLECTIONS else copy


def _refusal(fields: dict[str, Any], invalid: ValidationError) -> Refusal:
    if invalid.error_count() > _MOST_MISTAKES:
        return Refusal("invalid_request", f"The body has more than {_MOST_MISTAKES:,} fields that do not belong in it.")
    errors = invalid.errors(include_url=False)
    errors.sort(key=lambda each: (each["type"], len(each["loc"])) != ("extra_forbidden", 1))  # It may be misspelt.
    # Of a union's several complaints, the deepest is about the shape that was meant.
    error = max((each for each in errors if each["loc"][:1] == errors[0]["loc"][:1]), key=lambda each: len(each["loc"]))
    param = _json_path(fields, error["loc"], missing=error["type"] == "missing")
    message = _UNKNOWN if error["type"] == "extra_forbidden" else error["msg"].removeprefix("Value error, ")[:500]
    return Refusal("invalid_request", f"{param or 'body'}: {message}.", param=param or None)


def _json_path(value: Any, location: tuple[int | str, ...], *, missing: bool) -> str:
    """The path through the JSON, without the tags and type names that pydantic adds for a union."""
    steps, tagged = [], None
    for index, step in enumerate(location):
        if isinstance(value, dict) and value.get("type") == step and value is not tagged:
            tagged = value
        elif (isinstance(value, dict) and step in value) or (isinstance(value, list) and isinstance(step, int)):
            value = value[step]  # type: ignore[index]
            steps.append(str(step)[:100])
        elif missing and index == len(location) - 1:
            steps.append(str(step))
    return ".".join(steps)
