"""The state machine: text, in reasoning or in content, broken by calls."""

from collections.abc import Mapping

from minutebook_events.base import JsonObject
from minutebook_formats.families import Family, MarkerPair
from minutebook_formats.parser.call_attempt import CallAttempt
from minutebook_formats.parser.cursor import Markers, ParseStep, TextCursor, any_of
from minutebook_formats.parser.output import OutputBuffer
from minutebook_formats.parser.scanner import Scanner, SyntaxMismatch
from minutebook_formats.parser.syntaxes import read_calls


class MarkerMachine(Scanner):
    def __init__(
        self,
        family: Family,
        tools: Mapping[str, JsonObject],
        cursor: TextCursor,
        output: OutputBuffer,
        *,
        json_content: bool,
    ) -> None:
        super().__init__(family, cursor)
        self._tools = tools
        self._output = output
        self._json_content = json_content
        self._reasoning = family.reasoning or MarkerPair("", "")
        self._wrapper_openers = tuple(wrapper.opener for wrapper in family.wrappers)
        self._wrapper_closers = tuple(wrapper.closer for wrapper in family.wrappers)
        self._in_wrapper = False
        self._wrapper_has_call = False
        self._reasoning_closer_is_due = False

    def run(self) -> ParseStep[None]:
        if (yield from self.accept(self._reasoning.opener)):
            self._output.in_reasoning = True
        elif self._tools and self.family.unmarked == "at_start":
            yield from self._try_calls("")
        while marker := (yield from self.cursor.seek(self._markers(), self._output.write)):
            yield from self._at(marker)
        self._output.end_reasoning(range(self.cursor.offset))

    def _markers(self) -> Markers:
        if not self._output.in_reasoning:
            return any_of(*self.family.specials, *self._call_markers(), '"' if self._json_content else "")
        calls = self._call_markers() if self.family.calls_end_reasoning else ()
        return any_of(*self.family.specials, *calls, self._reasoning.closer)

    def _call_markers(self) -> tuple[str, ...]:
        if not self._tools:
            return ()
        if self._in_wrapper:
            return (*self._wrapper_openers, self.family.call.opener, *self._wrapper_closers)
        return self.family.openers

    def _at(self, marker: str) -> ParseStep[None]:
        if marker in self.family.specials:
            self.cursor.skip(marker)
        elif marker == self._reasoning.closer:
            self.cursor.skip(marker)
            self._output.end_reasoning(range(self.cursor.offset))
        elif marker == '"':
            self._keep(marker)
            yield from self.string(marker, self._output.write)
        elif marker in self._wrapper_closers:
            yield from self._close_wrapper(marker)
        else:
            yield from self._try_calls(marker)

    def _keep(self, marker: str) -> None:
        self.cursor.skip(marker)
        self._output.write(marker)

    def _close_wrapper(self, closer: str) -> ParseStep[None]:
        self._in_wrapper = False
        if self._wrapper_has_call:
            self.cursor.skip(closer)
            self._output.drop_gap()
        else:
            self._keep(closer)
        yield from self._drop_late_reasoning_closer()

    def _try_calls(self, opener: str) -> ParseStep[None]:
        start = self.cursor.offset
        marked = opener not in ("", self.family.unmarked_opener)
        attempt = CallAttempt(
            self.family,
            self.cursor,
            self._output,
            self._tools,
            marked=marked,
            on_head=lambda: self._head(opener, start),
        )
        try:
            if not marked or (yield from self._open(opener)):
                yield from read_calls(attempt)
                yield from self._close(attempt, failed=not attempt.has_call and bool(attempt.rejected))
        except SyntaxMismatch:
            if self.cursor.cut_off and self.cursor.ran_out and (marked or attempt.has_head):
                self.cursor.skip_rest()
            elif attempt.has_head:
                yield from self._close(attempt, failed=True)
            else:
                self.cursor.rewind(start)
                self._keep(opener)

    def _open(self, opener: str) -> ParseStep[bool]:
        """Passes the markers before a call. False if they close at once, with nothing inside."""
        self.cursor.skip(opener)
        if opener not in self._wrapper_openers:
            return not (yield from self.accept(self.family.call.closer))
        return (yield from self.expect(self.family.call.opener, *self._wrapper_closers)) == self.family.call.opener

    def _head(self, opener: str, start: int) -> None:
        self._reasoning_closer_is_due |= self._output.in_reasoning
        self._output.end_reasoning(range(start))
        if opener in self._wrapper_openers:
            self._in_wrapper, self._wrapper_has_call = True, False

    def _close(self, attempt: CallAttempt, *, failed: bool) -> ParseStep[None]:
        self._wrapper_has_call |= attempt.has_call
        yield from self.accept(self.family.call.closer)
        if failed:
            attempt.reject()
        if self._in_wrapper and (yield from self.sees(*self._wrapper_closers, self.family.call.opener)):
            self._in_wrapper = not (yield from self.accept(*self._wrapper_closers))
            if not self._wrapper_has_call:
                attempt.reject()
        if attempt.rejected:
            self.cursor.ran_out |= yield from self.sees_end()
        if self.cursor.cut_off and self.cursor.ran_out:
            self.cursor.skip_rest()
        else:
            attempt.show_rejected()
            yield from self._drop_late_reasoning_closer()

    def _drop_late_reasoning_closer(self) -> ParseStep[None]:
        if self._reasoning_closer_is_due and (yield from self.accept(self._reasoning.closer)):
            self._reasoning_closer_is_due = False
