"""Models of real shapes with seeded random weights, for a GPU host that has no network."""

import torch

from minutebook_engine.backends.plain.model import Model
from minutebook_engine.checkpoint.config import ModelConfig
from minutebook_engine.checkpoint.rope import rope_frequencies
from minutebook_engine.checkpoint.weights import model_weights


def _shape(layers: int, hidden: int, mlp: int, heads: int, kv_heads: int, vocabulary: int) -> ModelConfig:
    frequencies = rope_frequencies({"rope_theta": 500_000}, hidden // heads)
    return ModelConfig(layers, hidden, mlp, heads, kv_heads, hidden // heads, vocabulary, 2048, 1e-5, frequencies)


SHAPES = {
    "135M": _shape(30, 576, 1536, 9, 3, 49_152),
    "1.7B": _shape(24, 2048, 8192, 32, 32, 49_152),
    "8B": _shape(32, 4096, 14_336, 32, 8, 128_256),
}


def random_model(config: ModelConfig, device: str, dtype: torch.dtype = torch.bfloat16) -> Model:
    def weight(name: str, shape: tuple[int, ...]) -> torch.Tensor:
        return torch.empty(shape, device=device, dtype=dtype).normal_(float("norm" in name), shape[-1] ** -0.5)

    torch.manual_seed(0)
    return Model(config, {name: weight(name, part.shape) for name, part in model_weights(config).items()})
