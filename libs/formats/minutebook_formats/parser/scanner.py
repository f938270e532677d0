"""Reading the structure of a call: markers with any layout between them, names, strings and brackets."""

import re

from minutebook_formats.families import Family
from minutebook_formats.parser.cursor import ParseStep, Sink, TextCursor, any_of

NAME = re.compile(r"[\w.-]+")
GEMMA_QUOTE = '<|"|>'

_WHITESPACE = re.compile(r"\s+")
_OPENING = ("{", "[")
_CLOSING = ("}", "]")


class SyntaxMismatch(Exception):
    """The text is not what the family's syntax needs here."""


class Scanner:
    def __init__(self, family: Family, cursor: TextCursor) -> None:
        self.family = family
        self.cursor = cursor

    def skip_layout(self) -> ParseStep[None]:
        """Special tokens count as layout, so a stop token at the end changes nothing."""
        yield from self.cursor.span(_WHITESPACE)
        while (yield from self.cursor.take(*self.family.specials)):
            yield from self.cursor.span(_WHITESPACE)

    def sees(self, *markers: str) -> ParseStep[str]:
        """Returns which of these markers comes after the layout, if any, without moving the cursor."""
        start = self.cursor.offset
        marker = yield from self.accept(*markers)
        self.cursor.rewind(start)
        return marker

    def sees_end(self) -> ParseStep[bool]:
        start = self.cursor.offset
        yield from self.skip_layout()
        at_end = yield from self.cursor.at_end()
        self.cursor.rewind(start)
        return at_end

    def accept(self, *markers: str) -> ParseStep[str]:
        """Takes the layout and one of these, or else nothing."""
        if not any(markers):
            return ""
        start = self.cursor.offset
        yield from self.skip_layout()
        marker = yield from self.cursor.take(*markers)
        if not marker:
            self.cursor.rewind(start)
        return marker

    def expect(self, *markers: str) -> ParseStep[str]:
        marker = yield from self.accept(*markers)
        if not marker and any(markers):
            raise SyntaxMismatch
        return marker

    def name(self, characters: re.Pattern[str] = NAME) -> ParseStep[str]:
        yield from self.skip_layout()
        if name := (yield from self.cursor.span(characters)):
            return name
        self.cursor.ran_out |= yield from self.cursor.at_end()
        raise SyntaxMismatch

    def string(self, quote: str, sink: Sink | None = None) -> ParseStep[None]:
        """Passes the rest of a string, up to and including its closing quote."""
        markers = any_of(quote) if quote == GEMMA_QUOTE else any_of(quote, "\\" + quote[0], "\\\\")
        while marker := (yield from self.cursor.seek(markers, sink)):
            self.cursor.skip(marker)
            if sink:
                sink(marker)
            if marker == quote:
                return

    def bracketed(self, *, quotes: tuple[str, ...] = ('"',), stops: tuple[str, ...] = ()) -> ParseStep[str]:
        """Returns the text from the next bracket to its match. Call markup outside a string means that it has none."""
        yield from self.skip_layout()
        start, depth = self.cursor.offset, 1
        yield from self.expect(*_OPENING)
        stops = stops or (*self.family.call, *(wrapper.closer for wrapper in self.family.wrappers))
        markers = any_of(*_OPENING, *_CLOSING, *quotes, *stops)
        while depth:
            marker = yield from self.cursor.seek(markers)
            if not marker or marker in stops:
                raise SyntaxMismatch
            self.cursor.skip(marker)
            if marker in quotes:
                yield from self.string(marker)
            else:
                depth += 1 if marker in _OPENING else -1
        return self.cursor.since(start)
