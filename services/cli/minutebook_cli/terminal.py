"""Writing to the terminal."""

import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress

from pydantic_core import to_json

from minutebook_audit.escaping import escape_controls

terminal_safe = escape_controls
"""Shows control characters as symbols, so that text from a model or a server cannot command the terminal."""


def escape_controls_in_json(text: str) -> str:
    """Escapes the high control characters. JSON itself escapes only the low ones."""
    return text.translate({code: f"\\u{code:04x}" for code in range(0x7F, 0xA0)})


def note(text: str) -> None:
    """A remark beside a command's output. A terminal that has been closed must not stop a shutdown."""
    with suppress(OSError):
        print(terminal_safe(text), file=sys.stderr, flush=True)


def pluralise(count: int, thing: str, things: str = "") -> str:
    return f"{count:,} {thing if count == 1 else things or f'{thing}s'}"


def print_json(value: object, *, indent: int | None = 2) -> None:
    print(escape_controls_in_json(to_json(value, indent=indent).decode()), flush=True)


def print_result(value: object, sentence: str, *, as_json: bool) -> None:
    if as_json:
        print_json(value)
    else:
        print(terminal_safe(sentence), flush=True)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints a table. It never wraps or cuts a cell, so that ids can be copied."""
    lines = [[_cell(value) for value in row] for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def _cell(value: object) -> str:
    return "-" if value is None else " ".join(terminal_safe(str(value)).split())
