"""One try at reading calls, from an opener on."""

import re
from collections.abc import Callable, Mapping

from minutebook_events.base import JsonObject
from minutebook_formats.families import Family
from minutebook_formats.parser.cursor import TextCursor
from minutebook_formats.parser.output import OutputBuffer, ParsedCall
from minutebook_formats.parser.scanner import Scanner, SyntaxMismatch


class CallAttempt(Scanner):
    """Tracks the raw text, so that whatever does not become a call can become content."""

    def __init__(
        self,
        family: Family,
        cursor: TextCursor,
        output: OutputBuffer,
        tools: Mapping[str, JsonObject],
        *,
        marked: bool,
        on_head: Callable[[], None],
    ) -> None:
        super().__init__(family, cursor)
        self.tools = tools
        self.marked = marked
        self.has_head = False
        self.has_call = False
        self.rejected: list[str] = []
        self._output = output
        self._on_head = on_head
        self._unsettled = cursor.offset
        cursor.ran_out = False

    def head(self, name: str | None = None) -> None:
        """Commits to reading a call, valid or not, so that its marker no longer counts as ordinary text."""
        if not self.marked and not self.has_head and name not in self.tools:
            raise SyntaxMismatch
        self.has_head = True
        self._on_head()

    def publish(self, call: ParsedCall) -> None:
        self.show_rejected()
        self._output.publish(call)
        self.has_call = True
        self.settle()

    def settle(self) -> None:
        """Marks the text so far as consumed markup."""
        self._unsettled = self.cursor.offset

    def reject(self) -> None:
        """Marks the text since the last call as not being a call."""
        if raw := self.cursor.since(self._unsettled):
            self.rejected.append(raw)
        self.settle()

    def show_rejected(self) -> None:
        if self.rejected:
            self._output.write(re.sub("|".join(map(re.escape, self.family.specials)), "", "".join(self.rejected)))
            self.rejected.clear()
