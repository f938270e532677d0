"""The weights as the C step reads them, in one file that every worker maps and so shares."""

import mmap
from collections.abc import Iterator
from ctypes import CDLL
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from minutebook_engine.backends.cpu.library import SOURCES
from minutebook_engine.backends.cpu.store import kept
from minutebook_engine.backends.cpu.structures import padded
from minutebook_engine.checkpoint.tensors import StoredTensor

Packed: TypeAlias = dict[str, NDArray[np.uint8]]

_FORMAT = 1
_ALIGNMENT = 64
_VALUES_AT_ONCE = 2**20


@dataclass(frozen=True)
class _Entry:
    """The embedding is kept in float16, a vector in float32, and any other matrix in int8 blocks."""

    name: str
    tensors: list[StoredTensor]
    library: CDLL

    @property
    def size(self) -> int:
        rows, first = sum(tensor.shape[0] for tensor in self.tensors), self.tensors[0]
        if len(first.shape) == 1:
            return 4 * padded(rows)
        if self.name == "embedding":
            return 2 * rows * first.shape[1]
        return int(self.library.packed_size(rows, first.shape[1]))

    def pack(self) -> NDArray[np.uint8]:
        packed, row = np.zeros(padded(self.size, _ALIGNMENT), np.uint8), 0
        for piece in self._pieces():
            if piece.ndim == 1:
                packed.view(np.float32)[row : row + len(piece)] = piece
            elif self.name == "embedding":
                packed.view(np.float16)[row * piece.shape[1] :][: piece.size] = piece.ravel()
            else:
                self.library.pack_rows(packed.ctypes.data, piece.shape[1], row, len(piece), piece.ctypes.data)
            row += len(piece)
        return packed

    def _pieces(self) -> Iterator[NDArray[Any]]:
        for tensor in self.tensors:
            rows = max(1, _VALUES_AT_ONCE // tensor.shape[-1])
            yield from (tensor.floats(start, start + rows) for start in range(0, tensor.shape[0], rows))


def load_packed(folder: Path, library: CDLL, stored: dict[str, list[StoredTensor]]) -> Packed:
    entries = [_Entry(name, tensors, library) for name, tensors in ({"head": stored["embedding"]} | stored).items()]
    starts = np.cumsum([0, *(padded(entry.size, _ALIGNMENT) for entry in entries)]).tolist()
    path = kept(
        folder / f"weights-{_fingerprint(stored)}.int8",
        make=lambda draft: _write(draft, entries),
        is_whole=lambda found: found.stat().st_size == starts[-1],
    )
    content = _map(path)
    return {entry.name: content[start : start + entry.size] for entry, start in zip(entries, starts, strict=False)}


def _fingerprint(stored: dict[str, list[StoredTensor]]) -> str:
    paths = sorted({tensor.path for tensors in stored.values() for tensor in tensors})
    files = [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
    packer = [path.read_bytes() for path in sorted(SOURCES.glob("quantize.[ch]"))]
    return sha256(repr([_FORMAT, packer, files, list(stored)]).encode()).hexdigest()[:16]


def _write(path: Path, entries: list[_Entry]) -> None:
    with path.open("wb") as file:
        for entry in entries:
            file.write(entry.pack().data)


def _map(path: Path) -> NDArray[np.uint8]:
    with path.open("rb") as file:
        return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
