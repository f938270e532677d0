"""A backup's bytes: a first line, frames, and the SHA-256 of all that."""

import struct
from collections.abc import Iterator
from hashlib import sha256
from typing import BinaryIO, Literal, NamedTuple, TypeAlias, get_args

from minutebook_events.errors import Refusal

Section: TypeAlias = Literal["file", "record", "keys", "seals", "object"]

_MAGIC, _VERSION = b"minutebook backup ", b"1\n"
_SECTIONS: tuple[Section, ...] = get_args(Section)
_HEAD = struct.Struct(">BQQHI")
_END = 255
_CHUNK = 2**20


class BackupFrame(NamedTuple):
    section: Section
    name: str
    data: bytes
    sequence: int = 0
    after: int = 0


class BackupWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._digest = file, sha256()
        self._write(_MAGIC + _VERSION)

    def add(self, frame: BackupFrame) -> None:
        name, section = frame.name.encode(), _SECTIONS.index(frame.section)
        self._write(_HEAD.pack(section, frame.sequence, frame.after, len(name), len(frame.data)) + name)
        self._write(frame.data)

    def end(self) -> None:
        self._write(_HEAD.pack(_END, 0, 0, 0, 0))
        self._file.write(self._digest.digest())

    def _write(self, data: bytes) -> None:
        self._digest.update(data)
        self._file.write(data)


def require_complete(file: BinaryIO) -> None:
    size, digest = file.seek(0, 2), sha256()
    file.seek(0)
    if not (first := file.readline(40)).startswith(_MAGIC):
        raise Refusal("invalid_request", "This is not a backup of minutebook, or it is cut short.")
    if (version := first.removeprefix(_MAGIC)) != _VERSION and version.strip().isdigit() and version.endswith(b"\n"):
        raise Refusal("invalid_request", f"A newer minutebook made this backup, of format {int(version)}. Upgrade.")
    file.seek(0)
    while chunk := file.read(max(min(_CHUNK, size - digest.digest_size - file.tell()), 0)):
        digest.update(chunk)
    if file.read() != digest.digest():
        raise Refusal("invalid_request", "The backup is cut short or damaged: its checksum does not match.")


def read_frames(file: BinaryIO) -> Iterator[BackupFrame]:
    """Yields the frames of a file that has passed `require_complete`."""
    file.seek(len(_MAGIC + _VERSION))
    while len(head := file.read(_HEAD.size)) == _HEAD.size and head[0] < len(_SECTIONS):
        section, sequence, after, name, size = _HEAD.unpack(head)
        yield BackupFrame(
            _SECTIONS[section], file.read(name).decode(errors="replace"), file.read(size), sequence, after
        )
    if head[:1] != bytes([_END]):
        raise Refusal("invalid_request", "The backup is damaged: it does not end as one should.")
