"""The transformer itself, over four operations that a back end supplies."""

from dataclasses import dataclass
from typing import Protocol, Self

import torch
from torch import Tensor
from torch.nn.functional import linear

from minutebook_engine.checkpoint.config import ModelConfig
from minutebook_engine.checkpoint.tensors import StoredTensor
from minutebook_engine.scheduling.capacity import PAGE


@dataclass(frozen=True)
class Layer:
    attention_norm: Tensor
    qkv: Tensor
    output: Tensor
    mlp_norm: Tensor
    gate_up: Tensor
    down: Tensor
    query_norm: Tensor | None = None
    key_norm: Tensor | None = None
    qkv_bias: Tensor | None = None
    output_bias: Tensor | None = None
    gate_up_bias: Tensor | None = None
    down_bias: Tensor | None = None


class Operations(Protocol):
    """A back end's operations, bound to one step's batch.

    A layer's `cache` is [keys or values, place, KV head, dimension].
    """

    def add_and_norm(self, update: Tensor, residual: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the normed sum and the sum. May overwrite its inputs."""

    def rotate_and_store(self, qkv: Tensor, layer: Layer, cache: Tensor) -> Tensor:
        """Applies RoPE, writes keys and values to the cache, and returns the queries."""

    def attend(self, queries: Tensor, cache: Tensor) -> Tensor: ...

    def activate(self, gate_up: Tensor) -> Tensor: ...


class Model:
    def __init__(self, config: ModelConfig, weights: dict[str, Tensor]) -> None:
        self.config = config
        self.embedding, self.final_norm = weights["embedding"], weights["final_norm"]
        self.head = weights.get("head", self.embedding)
        self.layers = [_layer(weights, f"{index}.") for index in range(config.layers)]
        self.device, self.dtype = self.embedding.device, self.embedding.dtype
        self.frequencies = torch.tensor(config.frequencies, dtype=torch.float32, device=self.device)

    @classmethod
    def load(cls, config: ModelConfig, stored: dict[str, list[StoredTensor]], device: str, dtype: torch.dtype) -> Self:
        return cls(config, {name: _fuse(tensors, device, dtype) for name, tensors in stored.items()})

    def new_cache(self, pages: int) -> Tensor:
        shape = (self.config.layers, 2, pages * PAGE, self.config.kv_heads, self.config.head_size)
        return torch.empty(shape, device=self.device, dtype=self.dtype)

    def rotations(self, positions: Tensor) -> Tensor:
        """[token, cosines or sines, pair of dimensions]"""
        angles = positions[:, None] * self.frequencies
        return torch.stack([angles.cos(), angles.sin()], dim=1)

    def forward(self, operations: Operations, tokens: Tensor, picks: Tensor, caches: Tensor) -> Tensor:
        """The last hidden states of the picked tokens."""
        x = self.embedding[tokens]
        residual = torch.zeros_like(x)
        for layer, cache in zip(self.layers, caches, strict=True):
            x, residual = operations.add_and_norm(x, residual, layer.attention_norm)
            qkv = linear(x, layer.qkv, layer.qkv_bias).view(len(x), -1, self.config.head_size)
            attended = operations.attend(operations.rotate_and_store(qkv, layer, cache), cache)
            x = linear(attended.flatten(1), layer.output, layer.output_bias)
            x, residual = operations.add_and_norm(x, residual, layer.mlp_norm)
            x = linear(operations.activate(linear(x, layer.gate_up, layer.gate_up_bias)), layer.down, layer.down_bias)
        return operations.add_and_norm(x[picks], residual[picks], self.final_norm)[0]


def _layer(weights: dict[str, Tensor], prefix: str) -> Layer:
    return Layer(**{name.removeprefix(prefix): weight for name, weight in weights.items() if name.startswith(prefix)})


def _fuse(stored: list[StoredTensor], device: str, dtype: torch.dtype) -> Tensor:
    tensors = [_read(tensor).to(device).to(dtype) for tensor in stored]
    return torch.cat(tensors) if len(tensors) > 1 else tensors[0]


def _read(stored: StoredTensor) -> Tensor:
    tensor = torch.from_numpy(stored.raw())
    return tensor.view(torch.bfloat16) if stored.dtype == "BF16" else tensor
