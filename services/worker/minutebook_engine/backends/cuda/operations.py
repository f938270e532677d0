"""The four operations, as launches of our kernels."""

import math

import torch
from torch import Tensor
from triton import cdiv, next_power_of_2

from minutebook_engine.backends.cuda.inputs import StepInputs, tile_queries
from minutebook_engine.backends.cuda.kernels import attention, rows
from minutebook_engine.backends.plain.model import Layer, Model
from minutebook_engine.scheduling.capacity import PAGE

_SMALLEST_DOT = 16
_BLOCK_HEADS = 16
_BLOCK_COLUMNS = 1024


class TritonOperations:
    def __init__(self, model: Model, inputs: StepInputs) -> None:
        self._config, self._inputs = model.config, inputs
        self._rotations = model.rotations(inputs.positions)
        size = model.config.head_size
        self._heads = {"heads": model.config.heads, "size": size, "block_size": _dot_block(size)}

    def add_and_norm(self, update: Tensor, residual: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        tokens, width = update.shape
        epsilon = self._config.norm_epsilon
        rows.add_and_norm[(tokens,)](update, residual, weight, epsilon, width, next_power_of_2(width), num_warps=8)
        return update, residual

    def rotate_and_store(self, qkv: Tensor, layer: Layer, cache: Tensor) -> Tensor:
        config = self._config
        queries = qkv.new_empty(len(qkv), config.heads, config.head_size)
        rows.rotate_and_store[len(qkv), cdiv(config.qkv_heads, _BLOCK_HEADS)](
            *(qkv, queries, cache[0], cache[1], self._rotations, self._inputs.places),
            *(layer.query_norm, layer.key_norm, config.norm_epsilon),
            kv_heads=config.kv_heads,
            block_heads=_BLOCK_HEADS,
            **self._heads,
        )
        return queries

    def attend(self, queries: Tensor, cache: Tensor) -> Tensor:
        outputs = torch.empty_like(queries)
        self._attend_decodes(queries, cache, outputs)
        if len(tiles := self._inputs.prefill_tiles):
            self._launch(queries, cache, outputs, None, tiles, tile_queries(self._config), splits=1, warps=8)
        return outputs

    def activate(self, gate_up: Tensor) -> Tensor:
        tokens, width = len(gate_up), self._config.mlp
        outputs = gate_up.new_empty(tokens, width)
        rows.activate[tokens, cdiv(width, _BLOCK_COLUMNS)](gate_up, outputs, width, _BLOCK_COLUMNS)
        return outputs

    def _attend_decodes(self, queries: Tensor, cache: Tensor, outputs: Tensor) -> None:
        config, tiles = self._config, self._inputs.decode_tiles
        splits, group = context_splits(len(tiles) * config.kv_heads), _dot_block(config.heads // config.kv_heads)
        if splits == 1:
            self._launch(queries, cache, outputs, None, tiles, group, splits, warps=4)
            return
        partials = queries.new_empty(len(tiles), config.heads, splits, config.head_size, dtype=torch.float32)
        log_totals = partials.new_empty(len(tiles), config.heads, splits)
        self._launch(queries, cache, partials, log_totals, tiles, group, splits, warps=4)
        attention.merge[len(tiles), config.heads](partials, log_totals, outputs, tiles, splits=splits, **self._heads)

    def _launch(
        self,
        queries: Tensor,
        cache: Tensor,
        outputs: Tensor,
        log_totals: Tensor | None,
        tiles: Tensor,
        block_queries: int,
        splits: int,
        warps: int,
    ) -> None:
        config, inputs = self._config, self._inputs
        attention.attend[config.kv_heads, len(tiles), splits](
            *(queries, cache[0], cache[1], outputs, log_totals, tiles, inputs.positions, inputs.pages),
            scale=math.log2(math.e) / math.sqrt(config.head_size),
            kv_heads=config.kv_heads,
            page=PAGE,
            block_queries=block_queries,
            block_keys=64 if config.head_size <= 128 else 32,
            splits=splits,
            num_warps=warps,
            num_stages=3,
            **self._heads,
        )


def context_splits(programs: int) -> int:
    """A small batch has too few programs to fill the device, so each context is split between several."""
    return 16 if programs <= 32 else 4 if programs < 256 else 1


def _dot_block(size: int) -> int:
    return max(_SMALLEST_DOT, int(next_power_of_2(size)))
