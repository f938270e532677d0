"""The state machine for Harmony, whose output is a series of messages and not text with markers in it."""

import re
from collections.abc import Mapping

from minutebook_events.base import JsonObject
from minutebook_formats.families import Family
from minutebook_formats.parser.cursor import ParseStep, TextCursor, any_of
from minutebook_formats.parser.output import OutputBuffer, ParsedCall
from minutebook_formats.parser.scanner import Scanner, SyntaxMismatch
from minutebook_formats.parser.values import checked_call, json_arguments

_TERMINATORS = ("<|end|>", "<|call|>", "<|return|>")
_NEXT_HEADER = "<|start|>assistant"
_BODY_ENDS = (*_TERMINATORS, _NEXT_HEADER)
_HEADER_STARTS = ("<|start|>", "<|channel|>", "<|constrain|>", "<|message|>", "to=")
_ANALYSIS = re.compile(r"<\|channel\|>\s*analysis")
_RECIPIENT = re.compile(r"to=([^\s<]+)")
_FUNCTIONS = "functions."


class HarmonyMachine(Scanner):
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
        self._looks_for_calls = bool(tools)
        self._output = output
        self._json_content = json_content

    def run(self) -> ParseStep[None]:
        while not (yield from self.sees_end()):
            start = self.cursor.offset
            header = yield from self._header()
            if header is not None:
                yield from self._message(header)
            yield from self.cursor.take(*_TERMINATORS)
            self._output.end_reasoning(range(start, self.cursor.offset))

    def _header(self) -> ParseStep[str | None]:
        """Reads a message's header. Returns an empty string if the model wrote none, and None if no body follows."""
        start = self.cursor.offset
        self.cursor.ran_out = False
        if not (yield from self.sees(*_HEADER_STARTS)):
            if not (self.cursor.ran_out and (start or self.cursor.cut_off)):
                return ""
            self.cursor.skip_rest()
        yield from self.cursor.seek(any_of("<|message|>", *_TERMINATORS))
        has_body = yield from self.cursor.take("<|message|>")
        return self.cursor.since(start) if has_body else None

    def _message(self, header: str) -> ParseStep[None]:
        recipient = addressed[1] if (addressed := _RECIPIENT.search(header)) else ""
        if not recipient.startswith(_FUNCTIONS):
            self._output.in_reasoning = bool(recipient or _ANALYSIS.search(header))
        elif self._looks_for_calls:
            yield from self._call(recipient.removeprefix(_FUNCTIONS))
            return
        if header:
            self._output.write("\n")
        yield from self._text()

    def _text(self) -> ParseStep[None]:
        markers = any_of(*_BODY_ENDS, '"' if self._json_content and not self._output.in_reasoning else "")
        while (yield from self.cursor.seek(markers, self._output.write)) == '"':
            self._output.write((yield from self.cursor.take('"')))
            yield from self.string('"', self._output.write)

    def _call(self, name: str) -> ParseStep[None]:
        start = self.cursor.offset
        try:
            self._output.publish((yield from self._read_call(name)))
        except SyntaxMismatch:
            yield from self._reject(start)
        else:
            self.cursor.ran_out = False
            if (yield from self.accept(*_TERMINATORS)) or (yield from self.sees(_NEXT_HEADER)):
                return
            if self.cursor.ran_out and self.cursor.cut_off:
                self.cursor.skip_rest()
            self._output.write("\n")
            yield from self._text()

    def _read_call(self, name: str) -> ParseStep[ParsedCall]:
        if (yield from self.sees(*_TERMINATORS)) or ((yield from self.sees_end()) and not self.cursor.cut_off):
            return checked_call(name, {})
        return checked_call(name, json_arguments((yield from self.bracketed(stops=_BODY_ENDS))))

    def _reject(self, start: int) -> ParseStep[None]:
        yield from self.cursor.seek(any_of(*_BODY_ENDS))
        body = self.cursor.since(start)
        yield from self.cursor.take(*_TERMINATORS)
        if not ((yield from self.sees_end()) and self.cursor.cut_off):
            self._output.write("\n" + re.sub("|".join(map(re.escape, _TERMINATORS)), "", body))
