"""Reads one JSON text from each line, however the bytes are cut."""

from minutebook_formats.upstream.failures import connection_failure

_LONGEST_LINE = 64 * 2**20


class NdjsonReader:
    def __init__(self) -> None:
        self._rest = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        self._rest += chunk
        if len(self._rest) > _LONGEST_LINE:
            raise connection_failure(f"sent a line of over {_LONGEST_LINE >> 20} MiB")
        if b"\n" not in chunk:
            return []
        *lines, self._rest = self._rest.split(b"\n")
        return [bytes(line) for line in lines if line.strip()]

    def finish(self) -> list[bytes]:
        return self.feed(b"\n")
