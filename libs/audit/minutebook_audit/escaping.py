"""Keeps people's text as text in a spreadsheet, a Markdown page, or a terminal that either is printed to."""

import csv
import re
from collections.abc import Iterable
from io import StringIO

_PICTURES = {code: 0x2400 + code for code in range(0x20) if chr(code) not in "\n\t"}
_CONTROLS: dict[int, int | None] = {**_PICTURES, **dict.fromkeys(range(0x7F, 0xA0), 0xFFFD), ord("\r"): None}
_HAS_CONTROLS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f]")
_FORMULA = re.compile(r"[\t\n]|[\s\ufeff]*[=+\-@\uff1d\uff0b\uff0d\uff20]")

LONGEST_CELL = 16_000
"""Excel spills a cell of over 32,767 UTF-16 units into the next row, where it could begin a formula."""


def escape_controls(text: str) -> str:
    return text.translate(_CONTROLS) if _HAS_CONTROLS.search(text) else text


def csv_line(cells: Iterable[object]) -> str:
    line = StringIO()
    csv.writer(line, quoting=csv.QUOTE_NONNUMERIC).writerow(map(_cell, cells))
    return line.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, int | float):
        return value
    text = escape_controls("" if value is None else str(value))
    return f"'{text}" if _FORMULA.match(text) else text


def code_block(text: str) -> str:
    fence = "`" * max(3, _longest_ticks(text) + 1)
    return f"{fence}text\n{escape_controls(text)}\n{fence}"


def code_span(text: str) -> str:
    line, ticks = " ".join(escape_controls(text).split()), "`" * (_longest_ticks(text) + 1)
    return f"{ticks} {line} {ticks}" if len(ticks) > 1 or not line else f"`{line}`"


def _longest_ticks(text: str) -> int:
    return max(map(len, re.findall("`+", escape_controls(text))), default=0)
