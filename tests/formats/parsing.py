"""Runs the parser over a text, cut in any way."""

import json
from itertools import pairwise
from typing import NamedTuple

from minutebook_formats.families import FAMILIES
from minutebook_formats.parser import ParsedCall, ParsedContent, ParsedReasoning, Parser


class Parsed(NamedTuple):
    reasoning: str = ""
    content: str = ""
    calls: tuple = ()


def parse(family, chunks, tools=(), *, cut_off=False, **settings):
    parser = Parser(family, tools, **settings)
    return summed([piece for chunk in chunks for piece in parser.feed(chunk)] + parser.finish(cut_off=cut_off))


def summed(pieces):
    return Parsed(
        "".join(piece.text for piece in pieces if isinstance(piece, ParsedReasoning)),
        "".join(piece.text for piece in pieces if isinstance(piece, ParsedContent)),
        tuple((piece.name, exactly(piece.arguments)) for piece in pieces if isinstance(piece, ParsedCall)),
    )


def exactly(arguments):
    """As text, because to Python `True == 1`."""
    return json.dumps(arguments, sort_keys=True, ensure_ascii=False)


def cut(text, places):
    return [text[start:end] for start, end in pairwise([0, *sorted(places), len(text)])]


def chunkings(text):
    """Whole, in two at every place, and in pieces of several sizes."""
    yield [text]
    for place in range(1, len(text)):
        yield cut(text, [place])
    for size in (1, 2, 3, 5, 7):
        yield cut(text, range(size, len(text), size))


TOOLS = [
    {
        "name": "f",
        "parameters": {
            "properties": {
                "s": {"type": "string"},
                "n": {"type": "integer"},
                "b": {"type": "boolean"},
                "maybe": {"type": ["string", "null"]},
                "any_of": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
                "one_of": {"oneOf": [{"type": "integer"}, {"type": "string"}]},
            }
        },
    },
    {"name": "g"},
]


def check(family, raw, *, reasoning="", content="", calls=(), tools=TOOLS, **settings):
    """`calls` are pairs of a name and its arguments. The result must be the same at every chunking."""
    expected = Parsed(reasoning, content, tuple((name, exactly(arguments)) for name, arguments in calls))
    for chunks in chunkings(raw):
        assert parse(family, chunks, tools, **settings) == expected, chunks


def check_is_text(family, raw, **settings):
    check(family, raw, content=raw, **settings)


def words_of(family):
    """Its markers, and the punctuation that matters to any of the readers."""
    punctuation = [*"{}[]()\"'\\,;:= \n", '"name"', '"arguments"', "f", "call:", "```json", "'''", 'string="true"']
    return [*filter(None, FAMILIES[family].markers), *punctuation]
