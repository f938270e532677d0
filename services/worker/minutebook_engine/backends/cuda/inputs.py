"""Pads a batch to one of a few sizes, in buffers that never move, so that a recorded graph can read it."""

from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from minutebook_engine.backends.cuda.staging import UploadBuffer
from minutebook_engine.checkpoint.config import ModelConfig
from minutebook_engine.scheduling.batch import Batch, Ints
from minutebook_engine.scheduling.capacity import Capacity, pages_for

_DECODE_SIZES = (1, 2, 4, 8, *range(16, 257, 16), *range(320, 1025, 64))
_MIXED_SIZES = (16, 32, 64, 128, 192, *range(256, 1024, 128), *range(1024, 16384, 256))


class Bucket(NamedTuple):
    tokens: int
    has_prefill: bool


@dataclass(frozen=True)
class StepInputs:
    """One step's input tensors. A tile is a row like a span's: first token, size, start of its page table."""

    tokens: Tensor
    positions: Tensor
    places: Tensor
    picks: Tensor
    decode_tiles: Tensor
    prefill_tiles: Tensor
    pages: Tensor


def tile_queries(config: ModelConfig) -> int:
    """How many (token, query head) pairs a prefill tile holds."""
    return 128 if config.head_size <= 128 else 64


class InputBuffers:
    def __init__(self, config: ModelConfig, capacity: Capacity, device: torch.device) -> None:
        self._slots, most = capacity.slots, capacity.step_tokens
        self._tile_tokens = tile_queries(config) // (config.heads // config.kv_heads)
        self.buckets = [Bucket(size, False) for size in _up_to(capacity.slots, _DECODE_SIZES)]
        self.buckets += [Bucket(size, True) for size in _up_to(most, _MIXED_SIZES)]
        # The page tables come last, because only as much of them is copied as is used.
        sizes = self._sizes(self.buckets[-1]) | {"pages": capacity.slots * pages_for(capacity.context_length)}
        ends = list(accumulate(-(-size // 4) * 4 for size in sizes.values()))  # Kernels assume 16-byte alignment.
        self._slices = {name: slice(start, end) for name, start, end in zip(sizes, [0, *ends], ends, strict=False)}
        self._upload = UploadBuffer(ends[-1], device)
        self._send({"pages": np.zeros(0, np.int32)})  # Every token starts as padding.

    def stage(self, batch: Batch) -> Bucket:
        decodes = int(np.cumprod(batch.spans[:, 1] == 1).sum())
        self._send(
            {
                "tokens": batch.tokens,
                "positions": batch.positions,
                "places": batch.places,
                "picks": batch.picks,
                "decode_tiles": batch.spans[:decodes].ravel(),
                "prefill_tiles": self._tiles(batch.spans[decodes:]).ravel(),
                "pages": batch.pages,
            }
        )
        has_prefill = decodes < len(batch.spans)
        return next(b for b in self.buckets if b.has_prefill == has_prefill and b.tokens >= len(batch.tokens))

    def views(self, bucket: Bucket) -> StepInputs:
        buffer = self._upload.on_device
        views = {name: buffer[self._slices[name]][:size] for name, size in self._sizes(bucket).items()}
        tiles = {name: views[name].view(-1, 3) for name in ("decode_tiles", "prefill_tiles")}
        return StepInputs(**(views | tiles), pages=buffer[self._slices["pages"]])

    def _sizes(self, bucket: Bucket) -> dict[str, int]:
        sequences = min(bucket.tokens, self._slots)
        tiles = bucket.tokens // self._tile_tokens + sequences if bucket.has_prefill else 0
        per_token = dict.fromkeys(("tokens", "positions", "places"), bucket.tokens)
        return per_token | {"picks": sequences, "decode_tiles": 3 * sequences, "prefill_tiles": 3 * tiles}

    def _tiles(self, spans: Ints) -> Ints:
        tiles = [
            (first + offset, min(self._tile_tokens, size - offset), table)
            for first, size, table in spans.tolist()
            for offset in range(0, size, self._tile_tokens)
        ]
        return np.array(tiles, np.int32)

    def _send(self, arrays: dict[str, Ints]) -> None:
        host, tables = self._upload.begin(), self._slices["pages"].start
        host[:tables] = 0  # An earlier step's entries would have padding tokens write to live pages.
        host[self._slices["places"]] = -1
        for name, values in arrays.items():
            host[self._slices[name]][: len(values)] = values
        self._upload.send(tables + len(arrays["pages"]))


def _up_to(limit: int, sizes: tuple[int, ...]) -> list[int]:
    return [*(size for size in sizes if size < limit), limit]
