"""A position in text that is still arriving.

Readers are generators. Every look ahead yields until more text cannot change its answer, which is why the
place where a chunk ends can never change the result.
"""

import io
import re
from collections.abc import Callable, Generator
from functools import cache
from typing import TypeAlias, TypeVar

_T = TypeVar("_T")

ParseStep: TypeAlias = Generator[None, None, _T]
Sink: TypeAlias = Callable[[str], None]


class Markers:
    """Strings to search for. Of two that start at the same place, the longer wins."""

    def __init__(self, markers: tuple[str, ...]) -> None:
        self.longest_first = sorted(set(filter(None, markers)), key=len, reverse=True)
        self.unfinished = {marker[:length] for marker in self.longest_first for length in range(1, len(marker))}
        self.whole_or_unfinished = re.compile("|".join(map(_whole_or_unfinished, self.longest_first)) or "(?!)")


@cache
def any_of(*markers: str) -> Markers:
    return Markers(markers)


def _whole_or_unfinished(marker: str) -> str:
    return re.escape(marker[0]) + "".join(rf"(?:{re.escape(character)}|\Z)" for character in marker[1:])


class TextCursor:
    """Only unread text is kept in the window that is searched, so time is linear in the length of the output."""

    def __init__(self) -> None:
        self._everything = io.StringIO(newline="")
        self._window = ""
        self._window_start = 0
        self._at = 0
        self.ended = False
        self.cut_off = False
        self.ran_out = False
        """Some look ahead failed only because the output had ended."""

    def add(self, text: str) -> None:
        self._everything.write(text)
        self._window = self._window[self._at :] + text
        self._window_start += self._at
        self._at = 0

    def end(self, *, cut_off: bool) -> None:
        self.ended = True
        self.cut_off = cut_off

    @property
    def offset(self) -> int:
        return self._window_start + self._at

    def since(self, offset: int) -> str:
        if offset >= self._window_start:
            return self._window[offset - self._window_start : self._at]
        return self._reread(offset, self.offset - offset)

    def rewind(self, offset: int) -> None:
        if offset < self._window_start:
            self._window = self._reread(offset, -1)
            self._window_start = offset
        self._at = offset - self._window_start

    def skip(self, marker: str) -> None:
        """Passes a marker that `peek` or `seek` has just found."""
        self._at += len(marker)

    def skip_rest(self) -> None:
        self._at = len(self._window)

    def at_end(self) -> ParseStep[bool]:
        while self._at == len(self._window) and not self.ended:
            yield
        return self._at == len(self._window)

    def peek(self, *markers: str) -> ParseStep[str]:
        """The first of these markers that comes next, or an empty string."""
        for marker in markers:
            while marker.startswith(ahead := self._window[self._at : self._at + len(marker)]) and marker:
                if ahead == marker:
                    return marker
                if self.ended:
                    self.ran_out = True
                    break
                yield
        return ""

    def take(self, *markers: str) -> ParseStep[str]:
        marker = yield from self.peek(*markers)
        self.skip(marker)
        return marker

    def span(self, characters: re.Pattern[str]) -> ParseStep[str]:
        """Takes a run of characters. The pattern is one repeated class, such as `\\s+`."""
        start = self.offset
        while True:
            if run := characters.match(self._window, self._at):
                self._at = run.end()
            if self._at < len(self._window) or self.ended:
                return self.since(start)
            yield

    def seek(self, markers: Markers, sink: Sink | None = None) -> ParseStep[str]:
        """Stops before the next marker and names it, or at the end. The text on the way goes to `sink` at once."""
        while True:
            hit = markers.whole_or_unfinished.search(self._window, self._at)
            self._pass_to(hit.start() if hit else len(self._window), sink)
            if hit and (hit.end() < len(self._window) or hit[0] not in markers.unfinished):
                return hit[0]
            if not self.ended:
                yield
            elif not hit:
                self.ran_out = True
                return ""
            elif marker := next((marker for marker in markers.longest_first if hit[0].startswith(marker)), ""):
                return marker
            else:
                self._pass_to(self._at + 1, sink)

    def _pass_to(self, position: int, sink: Sink | None) -> None:
        if sink and position > self._at:
            sink(self._window[self._at : position])
        self._at = position

    def _reread(self, offset: int, length: int) -> str:
        self._everything.seek(offset)
        text = self._everything.read(length)
        self._everything.seek(0, io.SEEK_END)
        return text
