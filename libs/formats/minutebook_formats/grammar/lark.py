"""Writes a grammar in llguidance's dialect of Lark. Each method gives an expression to use in a rule."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping

from llguidance import LLMatcher, LLParserLimits

from minutebook_events.base import JsonObject

# With no whitespace small models write empty strings, and with no limit to it they may write nothing else.
_JSON_OPTIONS = {"whitespace_pattern": r"[ \n\t]{1,40}", "json_allowed_escapes": 'nrbtf\\"u'}
_LONGEST_DESCENT = 1500  # llguidance recurses along references, and overflows its stack at about 2,500 levels.
_ANYTHING = "(?s:.*)"


class Unenforceable(Exception):
    """A grammar cannot enforce this schema. The message says why."""


class LarkBuilder:
    """`tokens` are the markers that are single control tokens, which a grammar must name by their ids."""

    def __init__(self, tokens: Mapping[str, int]) -> None:
        self._tokens = tokens
        self._token = re.compile(f"({'|'.join(map(re.escape, sorted(tokens, key=len, reverse=True))) or '(?!)'})")
        self._lines: list[str] = []

    def finished(self, start: str) -> str:
        return "\n".join([f"start: {start}", *self._lines])

    def rule(self, body: str, *, lazy: bool = False) -> str:
        name = f"rule_{len(self._lines)}"
        self._lines.append(f"{name}{'[lazy]' if lazy else ''}: {body}")
        return name

    def define(self, rules: str) -> None:
        """Adds named rules to the grammar, only once however often this is called."""
        if rules not in self._lines:
            self._lines.append(rules)

    def literal(self, text: str) -> str:
        pieces = filter(None, self._token.split(text))
        return " ".join(f"<[{self._tokens[piece]}]>" if piece in self._tokens else _quoted(piece) for piece in pieces)

    def json(self, schema: JsonObject) -> str:
        return self.rule(f"%json {_with_options(schema)}")

    def text(self, *, without: Iterable[str] = (), not_starting: str = "") -> str:
        """Free text that holds none of `without`, and whose first visible character is none of `not_starting`."""
        forbidden = [f"{_ANYTHING}{_pattern(marker)}{_ANYTHING}" for marker in without if marker]
        forbidden += [rf"\s*{_pattern(character)}{_ANYTHING}" for character in not_starting]
        return self._terminal(" & ".join([f"/{_ANYTHING}/", *(f"~/{pattern}/" for pattern in forbidden)]))

    def text_until(self, marker: str, *, without: Iterable[str] = ()) -> str:
        """Free text, and the marker that ends it."""
        text = self.text(without=(marker, *without))
        plain, *rest = self._token.split(marker, maxsplit=1)
        if not rest:
            return self.rule(f"{text} {_quoted(marker)}", lazy=True)
        return f"{self._terminal(f'{text} {_quoted(plain)}') if plain else text} {self.literal(''.join(rest))}"

    def _terminal(self, body: str) -> str:
        name = f"TEXT_{len(self._lines)}"
        self._lines.append(f"{name}: {body}")
        return name


def either(choices: Iterable[str]) -> str:
    return f"({' | '.join(choices)})"


def check_schema(schema: JsonObject) -> None:
    references = dict(sorted(_references(schema, 1)))
    if sum(references.values()) > _LONGEST_DESCENT:
        raise Unenforceable(f"its {len(references)} references, each with its depth, add up to over {_LONGEST_DESCENT}")
    grammar = LLMatcher.grammar_from_json_schema(_with_options(schema))
    failed, messages = LLMatcher.validate_grammar_with_warnings(grammar, limits=LLParserLimits(verbose_errors=False))
    if failed:
        raise Unenforceable(" ".join(messages[0].split())[:300])


def _references(value: object, depth: int) -> Iterator[tuple[str, int]]:
    if isinstance(value, dict) and isinstance(value.get("$ref"), str):
        yield value["$ref"], depth
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _references(inner, depth + 1)


def _with_options(schema: JsonObject) -> str:
    # These replace a client's own options, which could tell llguidance to skip what it cannot enforce.
    return json.dumps(schema | {"x-guidance": _JSON_OPTIONS})


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def _pattern(text: str) -> str:
    return "".join(character if character.isalnum() else rf"\x{{{ord(character):x}}}" for character in text)
