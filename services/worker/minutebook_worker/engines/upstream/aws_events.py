"""Reads AWS's binary event stream, in which Bedrock wraps each event of a reply."""

import json
import struct
import zlib
from base64 import b64decode

from minutebook_events.json_text import json_object_in
from minutebook_formats.upstream.failures import connection_failure

_PRELUDE = struct.Struct(">III")
_CHECKSUM = 4
_LONGEST_FRAME = 64 * 2**20
_STRING = 7


class AwsEventReader:
    """It needs no AWS library, so that a Bedrock API key needs none either."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        self._buffer += chunk
        events = []
        while len(self._buffer) >= _PRELUDE.size:
            length, headers_length, checksum = _PRELUDE.unpack_from(self._buffer)
            if zlib.crc32(self._buffer[:8]) != checksum or not _PRELUDE.size + _CHECKSUM <= length <= _LONGEST_FRAME:
                raise connection_failure("sent a damaged event")
            if len(self._buffer) < length:
                break
            frame = bytes(self._buffer[:length])
            del self._buffer[:length]
            try:
                events.append(_event(frame, _PRELUDE.size + headers_length))
            except (LookupError, TypeError, ValueError):
                raise connection_failure("sent a damaged event") from None
        return list(filter(None, events))

    def finish(self) -> list[bytes]:
        return []


def _event(frame: bytes, payload_start: int) -> bytes:
    if zlib.crc32(frame[:-_CHECKSUM]) != int.from_bytes(frame[-_CHECKSUM:]):
        raise ValueError("wrong checksum")
    headers = _headers(frame[_PRELUDE.size : payload_start])
    payload = json_object_in(frame[payload_start:-_CHECKSUM].decode()) or {}
    if headers.get(":message-type") == "event":
        return b64decode(payload["bytes"]) if headers.get(":event-type") == "chunk" else b""
    error = {
        "type": headers.get(":exception-type") or headers.get(":error-code"),
        "message": payload.get("message") or payload.get("Message") or headers.get(":error-message"),
    }
    return json.dumps({"type": "error", "error": error}).encode()


def _headers(data: bytes) -> dict[str, str]:
    """Those that matter are strings, and come first."""
    headers = {}
    while data and data[(name_end := 1 + data[0])] == _STRING:
        value_end = name_end + 3 + int.from_bytes(data[name_end + 1 : name_end + 3])
        headers[data[1:name_end].decode()] = data[name_end + 3 : value_end].decode()
        data = data[value_end:]
    return headers
