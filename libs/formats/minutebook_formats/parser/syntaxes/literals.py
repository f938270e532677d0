"""Calls whose arguments are literals of something other than JSON: Python's, or Gemma's own."""

import codecs
import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar

from minutebook_events.base import JsonObject
from minutebook_events.json_text import MAX_DEPTH
from minutebook_formats.parser.call_attempt import CallAttempt
from minutebook_formats.parser.cursor import ParseStep
from minutebook_formats.parser.output import ParsedCall
from minutebook_formats.parser.scanner import GEMMA_QUOTE, NAME, SyntaxMismatch
from minutebook_formats.parser.values import checked_call

_PYTHON_QUOTES = ('"""', "'''", '"', "'")
_PYTHON_STRING = re.compile(r"""("{3}|'{3}|"|')((?:\\.|(?!\1)[^\\])*+)\1""", re.DOTALL)
_PYTHON_ESCAPE = re.compile(r"""\\(?:[\n\\'"abfnrtv]|[0-3]?[0-7]{1,2}|x\w{2}|u\w{4}|U\w{8}|N\{[\w -]+\})""", re.ASCII)
_PYTHON_NUMBER = re.compile(r"[-+]?(?:\d[\d_]*\.?[\d_]*|\.\d[\d_]*)(?:[eE][-+]?\d+)?")
_GEMMA_STRING = re.compile(f"{re.escape(GEMMA_QUOTE)}(.*?){re.escape(GEMMA_QUOTE)}", re.DOTALL)
_GEMMA_KEY = re.compile(r"[^:,{}]+")
_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
_JSON_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?")
_WHITESPACE = re.compile(r"\s*")


def read_gemma(attempt: CallAttempt) -> ParseStep[None]:
    yield from attempt.expect("call")
    yield from attempt.expect(":")
    name = yield from attempt.name()
    if not (yield from attempt.sees("{")):
        raise SyntaxMismatch
    attempt.head()
    literals = _Gemma((yield from attempt.bracketed(quotes=(GEMMA_QUOTE, '"'))))
    attempt.publish(checked_call(name, literals.whole(literals.value)))


def read_python(attempt: CallAttempt) -> ParseStep[None]:
    start = attempt.cursor.offset
    yield from attempt.expect("[")
    if attempt.marked and (yield from attempt.accept("]")):
        return
    name = yield from attempt.name()
    yield from attempt.expect("(")
    attempt.head(name)
    attempt.cursor.rewind(start)
    literals = _Python((yield from attempt.bracketed(quotes=_PYTHON_QUOTES)))
    for call in literals.whole(literals.calls):
        attempt.publish(call)


class _Literals:
    """Recursive descent over text that has arrived whole. Nothing is evaluated."""

    words: ClassVar[Mapping[str, Any]]
    number: ClassVar[re.Pattern[str]]

    def __init__(self, text: str) -> None:
        self._text = text
        self._at = 0

    def whole(self, read: Callable[[], Any]) -> Any:
        try:
            result = read()
        except ValueError:
            raise SyntaxMismatch from None
        if self._at < len(self._text):
            raise SyntaxMismatch
        return result

    def value(self, depth: int = 0) -> Any:
        if depth > MAX_DEPTH:
            raise SyntaxMismatch
        if (text := self.string()) is not None:
            return text
        if self.accept("["):
            return [self.value(depth + 1) for _ in self.items("]")]
        if self.accept("{"):
            return {self.key(): self.value(depth + 1) for _ in self.items("}")}
        if number := self.match(self.number):
            return float(number[0]) if re.search("[.eE]", number[0]) else int(number[0])
        return self.other(depth)

    def other(self, depth: int) -> Any:
        if (word := self.name()) not in self.words:
            raise SyntaxMismatch
        return self.words[word]

    def string(self) -> str | None:
        raise NotImplementedError

    def key(self) -> str:
        raise NotImplementedError

    def items(self, closer: str) -> Iterator[None]:
        """Yields before each item of a list with commas."""
        while not self.accept(closer):
            yield
            if not self.accept(","):
                self.expect(closer)
                return

    def name(self) -> str:
        if name := self.match(NAME):
            return name[0]
        raise SyntaxMismatch

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        self._skip_whitespace()
        if found := pattern.match(self._text, self._at):
            self._at = found.end()
        return found

    def accept(self, character: str) -> bool:
        self._skip_whitespace()
        found = self._text.startswith(character, self._at)
        self._at += found
        return found

    def expect(self, character: str) -> None:
        if not self.accept(character):
            raise SyntaxMismatch

    def _skip_whitespace(self) -> None:
        if run := _WHITESPACE.match(self._text, self._at):
            self._at = run.end()


class _Gemma(_Literals):
    words: ClassVar = {"true": True, "false": False, "null": None, "None": None}
    number = _JSON_NUMBER

    def string(self) -> str | None:
        if found := self.match(_GEMMA_STRING):
            return found[1]
        return str(json.loads(found[0], strict=False)) if (found := self.match(_JSON_STRING)) else None

    def key(self) -> str:
        key = self.string()
        if key is None and (bare := self.match(_GEMMA_KEY)):
            key = bare[0].strip()
        if key is None or not self.accept(":"):
            raise SyntaxMismatch
        return key


class _Python(_Literals):
    words: ClassVar = {"True": True, "False": False, "None": None}
    number = _PYTHON_NUMBER

    def calls(self) -> list[ParsedCall]:
        self.expect("[")
        return [checked_call(self.name(), self._arguments()) for _ in self.items("]")]

    def string(self) -> str | None:
        found = self.match(_PYTHON_STRING)
        return found and _PYTHON_ESCAPE.sub(lambda escape: codecs.decode(escape[0], "unicode_escape"), found[2])

    def key(self) -> str:
        key = self.string()
        if key is None and (number := self.match(self.number)):
            key = number[0]
        if key is None or not self.accept(":"):
            raise SyntaxMismatch
        return key

    def other(self, depth: int) -> Any:
        if not self.accept("("):
            return super().other(depth)
        if self.accept(")"):
            return []
        first = self.value(depth + 1)
        if self.accept(")"):
            return first
        self.expect(",")
        return [first, *(self.value(depth + 1) for _ in self.items(")"))]

    def _arguments(self) -> JsonObject:
        self.expect("(")
        return {self._keyword(): self.value() for _ in self.items(")")}

    def _keyword(self) -> str:
        keyword = self.name()
        self.expect("=")
        return keyword
