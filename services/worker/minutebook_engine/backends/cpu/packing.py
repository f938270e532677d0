"""The weights as the C step reads them, in one file that every worker maps and so shares."""

import mmap
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from ctypes import CDLL
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from minutebook_engine.backends.cpu.disk_cache import cached_file
from minutebook_engine.backends.cpu.library import SOURCES
from minutebook_engine.backends.cpu.structures import padded
from minutebook_engine.checkpoint.tensors import StoredTensor

Packed: TypeAlias = dict[str, NDArray[np.uint8]]

_FORMAT = 1
_ALIGNMENT = 64
_VALUES_AT_ONCE = 2**20


@dataclass(frozen=True)
class _Entry:
    """A vector is kept in float32, and a matrix in int8 blocks."""

    tensors: list[StoredTensor]
    library: CDLL

    @property
    def size(self) -> int:
        rows, first = sum(tensor.shape[0] for tensor in self.tensors), self.tensors[0]
        if len(first.shape) == 1:
            return 4 * padded(rows)
        return int(self.library.packed_size(rows, first.shape[1]))

    def pack(self) -> NDArray[np.uint8]:
        packed, row = np.zeros(padded(self.size, _ALIGNMENT), np.uint8), 0
        for piece in self._pieces():
            if piece.ndim == 1:
                packed.view(np.float32)[row : row + len(piece)] = piece
            else:
                self.library.pack_rows(packed.ctypes.data, piece.shape[1], row, len(piece), piece.ctypes.data)
            row += len(piece)
        return packed

    def _pieces(self) -> Iterator[NDArray[Any]]:
        for tensor in self.tensors:
            rows = max(1, _VALUES_AT_ONCE // tensor.shape[-1])
            yield from (tensor.floats(start, start + rows) for start in range(0, tensor.shape[0], rows))


def load_packed(folder: Path, library: CDLL, stored: dict[str, list[StoredTensor]]) -> Packed:
    entries = [_Entry(tensors, library) for tensors in stored.values()]
    starts = np.cumsum([0, *(padded(entry.size, _ALIGNMENT) for entry in entries)]).tolist()
    path = cached_file(
        folder / f"weights-{_fingerprint(stored)}.int8",
        make=lambda draft: _write(draft, entries),
        is_whole=lambda found: found.stat().st_size == starts[-1],
    )
    content = _map(path)
    return {name: content[at : at + entry.size] for name, entry, at in zip(stored, entries, starts, strict=False)}


def _fingerprint(stored: dict[str, list[StoredTensor]]) -> str:
    paths = sorted({tensor.path for tensors in stored.values() for tensor in tensors})
    # Not the modification time, which images and archives reset.
    files = [(str(path.resolve()), path.stat().st_size, path.stat().st_ctime_ns) for path in paths]
    packer = [path.read_bytes() for path in sorted(SOURCES.glob("quantize.[ch]"))]
    return sha256(repr([_FORMAT, packer, files, list(stored)]).encode()).hexdigest()[:16]


def _write(path: Path, entries: list[_Entry]) -> None:
    with path.open("wb") as file:
        for entry in entries:
            file.write(entry.pack().data)
        file.flush()
        if sys.platform == "linux":  # What was just written is cached in small pages, and would be mapped so.
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _map(path: Path) -> NDArray[np.uint8]:
    with path.open("rb") as file:
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    if sys.platform == "linux":
        with suppress(OSError):  # Huge pages make decoding a tenth faster, where the kernel has them.
            mapping.madvise(mmap.MADV_HUGEPAGE)
    content = np.frombuffer(mapping, np.uint8)
    content[:: mmap.PAGESIZE].max()  # Reads it all in now, so that the first reply does not wait for the disk.
    return content
