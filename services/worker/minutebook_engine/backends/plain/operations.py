"""The four operations in plain torch."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import rms_norm, scaled_dot_product_attention, silu

from minutebook_engine.backends.plain.model import Layer, Model
from minutebook_engine.scheduling.batch import Batch
from minutebook_engine.scheduling.capacity import PAGE, pages_for


@dataclass(frozen=True)
class _Span:
    tokens: slice
    context: Tensor
    """The places of the sequence's tokens, and no others: what a stranger left in a page must not be read."""
    visible: Tensor | None


class TorchOperations:
    def __init__(self, model: Model, batch: Batch) -> None:
        self._config, self._device = model.config, model.device
        self._places = torch.as_tensor(batch.places, device=model.device)
        self._rotations = model.rotations(torch.as_tensor(batch.positions, device=model.device))
        self._spans = [self._span(batch, *row) for row in batch.spans.tolist()]

    def add_and_norm(self, update: Tensor, residual: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        residual = residual + update
        return self._norm(residual, weight), residual

    def rotate_and_store(self, qkv: Tensor, layer: Layer, cache: Tensor) -> Tensor:
        queries, keys, values = qkv.tensor_split([self._config.heads, -self._config.kv_heads], dim=1)
        cache[0, self._places] = self._rotate(self._norm(keys, layer.key_norm))
        cache[1, self._places] = values
        return self._rotate(self._norm(queries, layer.query_norm))

    def attend(self, queries: Tensor, cache: Tensor) -> Tensor:
        return torch.cat([self._attend(queries[span.tokens], cache, span) for span in self._spans])

    def activate(self, gate_up: Tensor) -> Tensor:
        gate, up = gate_up.chunk(2, dim=-1)
        return silu(gate) * up

    def _span(self, batch: Batch, first: int, size: int, table: int) -> _Span:
        length = int(batch.positions[first]) + size
        pages = torch.as_tensor(batch.pages[table : table + pages_for(length)], device=self._device)
        positions = torch.arange(length, device=self._device)
        visible = positions <= positions[-size:, None] if size > 1 else None
        return _Span(slice(first, first + size), pages[positions // PAGE] * PAGE + positions % PAGE, visible)

    def _norm(self, x: Tensor, weight: Tensor | None) -> Tensor:
        return x if weight is None else rms_norm(x, list(weight.shape), weight, self._config.norm_epsilon)

    def _rotate(self, heads: Tensor) -> Tensor:
        cos, sin = self._rotations[:, :1], self._rotations[:, 1:]
        low, high = heads.chunk(2, dim=-1)
        return torch.cat([low * cos - high * sin, high * cos + low * sin], dim=-1).to(heads.dtype)

    def _attend(self, queries: Tensor, cache: Tensor, span: _Span) -> Tensor:
        keys, values = (half.index_select(0, span.context).transpose(0, 1)[None] for half in cache)
        by_head = queries.transpose(0, 1)[None]
        return scaled_dot_product_attention(by_head, keys, values, span.visible, enable_gqa=True)[0].transpose(0, 1)
