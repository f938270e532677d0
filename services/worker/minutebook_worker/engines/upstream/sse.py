"""Reads server-sent events, however the bytes are cut."""

from minutebook_formats.upstream.failures import connection_failure

_LONGEST_EVENT = 64 * 2**20


class SseReader:
    def __init__(self) -> None:
        self._line = bytearray()
        self._data: list[bytes] = []
        self._size = 0
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[bytes]:
        """The data of each event that this chunk completes."""
        if not (self._line or self._data or self._after_cr) and (events := _plain_events(chunk)):
            return events
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        self._size += len(chunk)
        events = []
        for piece in chunk.splitlines(keepends=True):
            self._line += piece
            if piece.endswith((b"\n", b"\r")) and (event := self._end_line()):
                events.append(event)
        if self._size > _LONGEST_EVENT:
            raise connection_failure(f"sent an event of over {_LONGEST_EVENT >> 20} MiB")
        return events

    def finish(self) -> list[bytes]:
        """Some servers leave out the blank line after their last event."""
        return self.feed(b"\n\n\n")

    def _end_line(self) -> bytes | None:
        line, self._line = bytes(self._line).rstrip(b"\r\n").removeprefix(b"\xef\xbb\xbf"), bytearray()
        if line.startswith(b"data:"):
            self._data.append(line[5:].removeprefix(b" "))
        if line:
            return None
        data, self._data, self._size = self._data, [], 0
        return b"\n".join(data)


def _plain_events(chunk: bytes) -> list[bytes]:
    """The usual chunk is whole events of one line each."""
    if not (chunk.startswith(b"data: ") and chunk.endswith(b"\n\n")) or b"\r" in chunk:
        return []
    events = chunk[6:-2].split(b"\n\ndata: ")
    return events if chunk.count(b"\n") == 2 * len(events) and all(events) else []
