"""Reads safetensors files a few rows at a time. The `safetensors` package needs torch for bfloat16."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from minutebook_engine.checkpoint.files import read_json
from minutebook_engine.checkpoint.weights import Shape, WeightSpec
from minutebook_engine.messages import EngineError

_STORAGE: dict[str, np.dtype[Any]] = {"F32": np.dtype("<f4"), "F16": np.dtype("<f2"), "BF16": np.dtype("<u2")}
_MAX_HEADER = 100_000_000


@dataclass(frozen=True)
class StoredTensor:
    path: Path
    offset: int
    size: int
    dtype: str
    shape: Shape

    def raw(self, start: int = 0, stop: int | None = None) -> NDArray[Any]:
        """Those rows as they are stored; bfloat16 comes as its bits, in uint16."""
        storage, width = _STORAGE[self.dtype], math.prod(self.shape[1:])
        rows = len(range(self.shape[0])[start:stop])
        values = np.fromfile(self.path, storage, rows * width, offset=self.offset + start * width * storage.itemsize)
        return values.reshape(rows, *self.shape[1:])

    def floats(self, start: int = 0, stop: int | None = None) -> NDArray[np.float32]:
        raw = self.raw(start, stop)
        if self.dtype == "BF16":
            raw = np.left_shift(raw, 16, dtype=np.uint32).view(np.float32)
        return raw.astype(np.float32, copy=False)


def find_tensors(folder: Path, parts: dict[str, WeightSpec]) -> dict[str, list[StoredTensor]]:
    """The tensors of each part, checked for presence, shape and type."""
    stored = {name: tensor for path in _shards(folder) for name, tensor in _read_header(path).items()}
    return {
        name: [_checked(folder, source, stored.get(source), shape) for source, shape in part.sources.items()]
        for name, part in parts.items()
    }


def tensor_names(folder: Path) -> list[str]:
    return [name for path in _shards(folder) for name in _read_header(path)]


def _shards(folder: Path) -> list[Path]:
    if (folder / "model.safetensors").exists():
        return [folder / "model.safetensors"]
    if index := read_json(folder / "model.safetensors.index.json", required=False).get("weight_map"):
        return sorted({folder / name for name in index.values()})
    raise EngineError(f"The checkpoint in {folder} has no weights: it needs model.safetensors, whole or in shards.")


def _read_header(path: Path) -> dict[str, StoredTensor]:
    try:
        with path.open("rb") as file:
            length = int.from_bytes(file.read(8), "little")
            header = json.loads(file.read(min(length, _MAX_HEADER)))
        header.pop("__metadata__", None)
        tensors = {name: _entry(path, 8 + length, entry) for name, entry in header.items()}
    except OSError as error:
        raise EngineError(f"Cannot read the weights in {path}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise EngineError(f"The weights in {path} are corrupt: this is not a safetensors file.") from None
    if max((tensor.offset + tensor.size for tensor in tensors.values()), default=0) > path.stat().st_size:
        raise EngineError(f"The weights in {path} are corrupt: the file is cut short.")
    return tensors


def _entry(path: Path, data_start: int, entry: dict[str, Any]) -> StoredTensor:
    start, end = entry["data_offsets"]
    return StoredTensor(path, data_start + start, end - start, entry["dtype"], tuple(entry["shape"]))


def _checked(folder: Path, name: str, tensor: StoredTensor | None, shape: Shape) -> StoredTensor:
    if tensor is None:
        raise EngineError(f"The weights in {folder} lack {name}.")
    if tensor.shape != shape:
        raise EngineError(f"{name} in {folder} has the shape {tensor.shape}, but config.json implies {shape}.")
    if tensor.dtype not in _STORAGE:
        raise EngineError(f"{name} in {folder} is stored as {tensor.dtype}; the engine reads F32, F16 and BF16.")
    if tensor.size != math.prod(shape) * _STORAGE[tensor.dtype].itemsize:
        raise EngineError(f"The weights in {tensor.path} are corrupt: {name} has the wrong length.")
    return tensor
