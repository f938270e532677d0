"""Words a mistake in the settings for whoever made it."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from minutebook_settings.fields import Table
from minutebook_settings.models import KINDS
from minutebook_settings.schema import Settings


def describe_first_error(errors: ValidationError) -> tuple[str, str]:
    """The setting's dotted name, and a sentence. A misspelt key comes first, since it also makes one go missing."""
    error = min(errors.errors(), key=lambda error: error["type"] != "extra_forbidden")
    steps, table = _follow(error["loc"])
    name = ".".join(steps)
    match error["type"]:
        case "extra_forbidden":
            return name, _unknown_key(name, steps[-1], table)
        case "model_kind":
            return name, _unknown_kind(name, error)
        case "model_type" | "dict_type":
            return name, f"{name} must be a table."
        case "missing":
            return name, f"{name} is missing."
    return name, f"{name}: {error['msg'].removeprefix('Value error, ')}."


def _follow(place: tuple[str | int, ...]) -> tuple[list[str], type[Table]]:
    """The steps that the file has, without pydantic's own, and the table that the last of them is in."""
    steps: list[str] = []
    table: type[Table] = Settings
    inside: Any = Settings
    for index, step in enumerate(place):
        if place[0] == "models" and index == 2 and step in KINDS:
            inside = KINDS[step]
        elif isinstance(step, str) and step != "[key]":
            steps.append(step)
            table, inside = _enter(table, inside, step)
    return steps, table


def _enter(table: type[Table], inside: Any, key: str) -> tuple[type[Table], Any]:
    if inside not in _tables_in(inside):  # A mapping, whose keys the operator chose.
        return table, next(_tables_in(inside), None)
    field = inside.model_fields.get(key)
    kind = field and field.annotation
    return inside, get_args(kind)[0] if type(None) in get_args(kind) else kind


def _tables_in(kind: Any) -> Iterator[type[Table]]:
    if isinstance(kind, type) and issubclass(kind, Table):
        yield kind
    for argument in get_args(kind):
        yield from _tables_in(argument)


def _unknown_key(name: str, key: str, table: type[Table]) -> str:
    known = list(table.model_fields)
    kinds = [kind for kind, other in KINDS.items() if key in other.model_fields]
    if kinds and table in KINDS.values():
        return f"{name} is only for a model with `{kinds[0]}`."
    if key in Settings.model_fields and not any(_tables_in(Settings.model_fields[key].annotation)):
        return f"{name} is not a setting. `{key}` belongs at the top of the file, above the first table."
    return _misspelt(name, key, known) or f"{name} is not a setting. The settings here are {', '.join(known)}."


def _unknown_kind(name: str, error: ErrorDetails) -> str:
    known = [key for kind in KINDS.values() for key in kind.model_fields]
    table = error["input"] if isinstance(error["input"], dict) else {}
    for key in (key for key in table if key not in known):
        if isinstance(table[key], dict):
            whole = f"{name.removeprefix('models.')}.{key}"
            return f'{name}.{key}: a name with a dot needs quotes, as in [models."{whole}"].'
        if guess := _misspelt(f"{name}.{key}", key, known):
            return guess
    return f"{name} {error['msg']}."


def _misspelt(name: str, key: str, known: list[str]) -> str | None:
    guesses = get_close_matches(key.lower(), known, n=1)
    return f"{name} is not a setting. Did you mean {guesses[0]}?" if guesses else None
