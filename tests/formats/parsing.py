"""Runs the parser over a text, cut in any way."""

import json
from itertools import pairwise
from typing import NamedTuple

from minutebook_formats.parser import Call, Content, Parser, Thought


class Parsed(NamedTuple):
    reasoning: str = ""
    content: str = ""
    calls: tuple = ()


def parse(family, chunks, tools=(), *, cut_off=False, **settings):
    parser = Parser(family, tools, **settings)
    return summed([piece for chunk in chunks for piece in parser.feed(chunk)] + parser.finish(cut_off=cut_off))


def summed(pieces):
    return Parsed(
        "".join(piece.text for piece in pieces if isinstance(piece, Thought)),
        "".join(piece.text for piece in pieces if isinstance(piece, Content)),
        tuple((piece.name, exactly(piece.arguments)) for piece in pieces if isinstance(piece, Call)),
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
