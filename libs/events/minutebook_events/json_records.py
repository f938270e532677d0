"""Cuts a file of any size into its records, as it arrives: an array, `{"chats": [...]}`, or one record after another.

Only strings and brackets are followed. So a record that is not JSON spoils no other, as it would in a parser.
"""

import codecs
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

_STRING_BODY = rb'(?:[^"\\\n]++|\\[^\n])*+'
_TO_STRING_END = re.compile(_STRING_BODY)
_TO_BRACKET = re.compile(rb'(?:[^"{}\[\]]++|"%b")*+' % _STRING_BODY)
_BETWEEN = re.compile(rb"(?:[\s,\x1e]++|\xef\xbb\xbf)*+")
_STRAY_ITEM = re.compile(rb'(?:"%b"?|[^,\]{\n])*+' % _STRING_BODY)
_STRAY_LINE = re.compile(rb"[^\n]*+")
_MARGIN = re.compile(rb"\n[ \t]*\Z")
_WRAPPER = re.compile(rb'(?:"chats"|"success"\s*:\s*true[^{\[]*"data")\s*:\s*\[\Z')  # The second is Qwen Chat's.
_NEAR = 256


@dataclass(frozen=True)
class JsonRecord:
    """Numbered from 1. It has its UTF-8 `text`, or else a `fault`."""

    number: int
    text: bytes = b""
    fault: str | None = None


@dataclass
class _OpenRecord:
    """A record whose end is yet to come. `margin` is the line break and indent before it."""

    margin: bytes | None
    scanned: int = 0
    depth: int = 0
    in_string: bool = False
    too_large: bool = False
    is_wrapper: bool = False


class JsonRecordSplitter:
    def __init__(self, largest: int) -> None:
        self._largest, self._count = largest, 0
        self._head = b""
        self._decoder: codecs.IncrementalDecoder | None = None
        self._buffer, self._gap = bytearray(), b"\n"
        self._open: _OpenRecord | None = None
        self._in_array = self._in_wrapper = self._has_lines = False

    def feed(self, data: bytes) -> Iterator[JsonRecord]:
        self._buffer += self._in_utf8(data, last=False)
        yield from self._records(last=False)

    def end(self) -> Iterator[JsonRecord]:
        self._buffer += self._in_utf8(b"", last=True)
        yield from self._records(last=True)
        if self._in_array or (self._open and not self._open.is_wrapper):
            yield JsonRecord(self._count + 1, fault="the file is cut short here")

    def _in_utf8(self, data: bytes, *, last: bool) -> bytes:
        if len(self._head) < 4:
            data = self._head = self._head + data
            if len(data) < 4 and not last:
                return b""
            if not (encoding := json.detect_encoding(data)).startswith("utf-8"):
                self._decoder = codecs.getincrementaldecoder(encoding)("replace")
        return self._decoder.decode(data).encode() if self._decoder else data

    def _records(self, *, last: bool) -> Iterator[JsonRecord]:
        while True:
            if self._open is None and not self._find_start(last=last):
                return
            record = self._open
            if (end := self._find_end(record) if record else self._end_of_stray(last=last)) is None:
                if record:
                    self._bound(record)
                return
            text, self._open, self._gap = bytes(self._buffer[:end]), None, b""
            del self._buffer[:end]
            if not (record and record.is_wrapper):
                self._has_lines |= not self._in_array and b'"' in text and b"\n" not in text.rstrip()
                yield self._record(text, too_large=end > self._largest or bool(record and record.too_large))

    def _record(self, text: bytes, *, too_large: bool) -> JsonRecord:
        self._count += 1
        if too_large:
            return JsonRecord(self._count, fault=f"it is over the limit of {self._largest / 2**20:.0f} MiB")
        return JsonRecord(self._count, text)

    def _find_start(self, *, last: bool) -> bool:
        """Moves past separators, and the brackets of an array of records."""
        while True:
            start = _end_of(_BETWEEN, self._buffer)
            self._gap = (self._gap + self._buffer[:start])[-_NEAR:]
            del self._buffer[:start]
            if not self._buffer or (len(self._buffer) < 3 and not last):  # It may be half of a BOM.
                return False
            if not self._buffer.startswith(b"]" if self._in_array else b"["):
                if self._buffer.startswith((b"{", b"[")):
                    margin = _MARGIN.search(self._gap)
                    self._open = _OpenRecord(margin and margin[0])
                return True
            del self._buffer[:1]
            self._in_array, self._gap = not self._in_array, b""
            if self._in_wrapper:
                self._in_wrapper, self._open = False, _OpenRecord(None, depth=1, is_wrapper=True)
                return True

    def _end_of_stray(self, *, last: bool) -> int | None:
        end = _end_of(_STRAY_ITEM if self._in_array else _STRAY_LINE, self._buffer)
        return end if end < len(self._buffer) - 1 or last or end > self._largest else None

    def _find_end(self, record: _OpenRecord) -> int | None:
        buffer = self._buffer
        while True:
            at = record.scanned = _end_of(_TO_STRING_END if record.in_string else _TO_BRACKET, buffer, record.scanned)
            if not (mark := buffer[at : at + 1]) or (mark == b"\\" and at + 1 == len(buffer)):
                return None
            record.scanned += 1
            if record.in_string or mark == b'"':
                record.in_string = not record.in_string  # A line break ends a string that nothing else did.
            elif mark in b"}]":
                record.depth -= 1
                if record.depth == 0:
                    return at + 1
            elif mark == b"{" and record.margin and buffer.endswith(record.margin, 0, at) and self._is_next(record, at):
                return at - len(record.margin)
            elif mark == b"[" and record.depth == 1 and self._opens_the_chats(at):
                record.is_wrapper = self._in_wrapper = self._in_array = True
                return at + 1
            else:
                record.depth += 1

    def _is_next(self, record: _OpenRecord, at: int) -> bool:
        """A brace in the record's own column begins the next one, unless the file is simply not indented."""
        if self._has_lines or not self._buffer[max(at - _NEAR, 0) : at].rstrip().endswith((b"[", b":")):
            return True
        record.margin = None
        return False

    def _opens_the_chats(self, at: int) -> bool:
        if self._in_array or not _WRAPPER.search(self._buffer, max(at - _NEAR, 0), at + 1):
            return False
        return all(self._buffer.find(key, 0, at) < 0 for key in (b'"chat"', b'"history"'))

    def _bound(self, record: _OpenRecord) -> None:
        """Limits the buffer: a record that is too large is scanned to its end, but not kept."""
        if record.scanned > (_NEAR if record.too_large else max(self._largest, _NEAR)):
            del self._buffer[: record.scanned - _NEAR]
            record.scanned, record.too_large = _NEAR, True


def _end_of(pattern: re.Pattern[bytes], buffer: bytearray, start: int = 0) -> int:
    match = pattern.match(buffer, start)
    return match.end() if match else start
