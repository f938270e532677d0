"""The encoder's forward pass, in float32."""

import math
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from minutebook_engine.encoder.config import EncoderConfig, read_encoder_config
from minutebook_engine.encoder.weights import DISTANCE_BUCKETS, find_encoder_weights
from minutebook_engine.host import usable_cores
from minutebook_engine.messages import Encoded, EncodeRequest, EngineError, EngineInfo, EngineOptions

_SLOTS = 32
_LONGEST_DISTANCE = 128
_SMALL_WORK = 2**29  # Tokens times weights: 50 tokens of all-MiniLM-L6-v2.


class Encoder:
    def __init__(self, config: EncoderConfig, weights: dict[str, Tensor], loaded: EngineInfo) -> None:
        self._config, self._weights, self.loaded = config, weights, loaded
        self._device = weights["words"].device
        self._threads = torch.get_num_threads()
        self._layer_weights = sum(each.numel() for name, each in weights.items() if name[0].isdigit())

    @torch.inference_mode()
    def encode(self, request: EncodeRequest) -> Encoded:
        length = max(map(len, request.ids))
        self._choose_threads(len(request.ids) * length)
        ids, types = (self._padded(rows, length) for rows in (request.ids, request.types))
        is_token = self._padded([[1] * len(row) for row in request.ids], length).bool()
        states = self._states(ids, types, is_token)
        is_embedding = self._config.task == "embed"
        values = self._vectors(states, is_token, request.dimensions) if is_embedding else self._scores(states)
        return Encoded(values.cpu().numpy())

    def _choose_threads(self, tokens: int) -> None:
        """Threads wait for each other at every step, so on a busy machine they make a short input many times slower."""
        threads = 1 if tokens * self._layer_weights < _SMALL_WORK else self._threads
        if threads != torch.get_num_threads():
            torch.set_num_threads(threads)

    def _states(self, ids: Tensor, types: Tensor, is_token: Tensor) -> Tensor:
        config, weights, (count, length) = self._config, self._weights, ids.shape
        states = weights["words"][ids] + weights["positions"][config.first_position :][:length]
        if config.token_types:
            states += weights["types"][types.clamp(max=config.token_types - 1)]
        states = self._norm("norm", states)
        bias = torch.where(is_token, 0.0, -math.inf)[:, None, None]
        if "distances" in weights:
            bias = bias + weights["distances"][_distance_buckets(length).to(self._device)].permute(2, 0, 1)
        for layer in range(config.layers):
            qkv = self._linear(f"{layer}.qkv", states).view(count, length, 3, config.heads, -1).permute(2, 0, 3, 1, 4)
            attended = functional.scaled_dot_product_attention(qkv[0], qkv[1], qkv[2], attn_mask=bias)
            attended = self._linear(f"{layer}.output", attended.transpose(1, 2).flatten(2))
            states = self._norm(f"{layer}.attention_norm", states + attended)
            mixed = self._linear(f"{layer}.down", functional.gelu(self._linear(f"{layer}.up", states)))
            states = self._norm(f"{layer}.mlp_norm", states + mixed)
        return states

    def _vectors(self, states: Tensor, is_token: Tensor, dimensions: int | None) -> Tensor:
        kept = is_token[..., None]
        if self._config.pooling == "cls":
            pooled = states[:, 0]
        elif self._config.pooling == "max":
            pooled = states.masked_fill(~kept, -math.inf).amax(1)
        else:
            pooled = (states * kept).sum(1) / kept.sum(1)
        pooled = pooled[:, :dimensions]
        return functional.normalize(pooled) if self._config.normalises else pooled

    def _scores(self, states: Tensor) -> Tensor:
        scores = self._linear("score", self._linear("pooler", states[:, 0]).tanh())
        return scores.sigmoid() if self._config.sigmoid else scores

    def _linear(self, name: str, values: Tensor) -> Tensor:
        return functional.linear(values, self._weights[name], self._weights[f"{name}_bias"])

    def _norm(self, name: str, values: Tensor) -> Tensor:
        scale, bias = self._weights[name], self._weights[f"{name}_bias"]
        return functional.layer_norm(values, scale.shape, scale, bias, self._config.norm_epsilon)

    def _padded(self, rows: list[list[int]], length: int) -> Tensor:
        return torch.tensor([row + [0] * (length - len(row)) for row in rows], device=self._device)


def load_encoder(options: EngineOptions) -> Encoder:
    assert options.task != "chat"
    folder = Path(options.folder)
    config = read_encoder_config(folder, options.task)
    if (length := options.context_length or config.longest_input) > config.most_tokens:
        raise EngineError(f"Its context_length can be at most {config.most_tokens}.")
    device = options.device or ("cuda" if torch.cuda.is_available() else "cpu")
    if device != "cpu" and int(device.partition(":")[2] or 0) >= torch.cuda.device_count():
        raise EngineError(f"There is no device {device}.")
    torch.set_num_threads(options.threads or usable_cores())
    weights = {
        name: torch.from_numpy(np.concatenate([tensor.floats() for tensor in tensors])).to(device)
        for name, tensors in find_encoder_weights(folder, config).items()
    }
    loaded = EngineInfo(device, "torch", "none", length, options.slots or _SLOTS, config.vocabulary, stop_tokens=())
    return Encoder(config, weights, loaded)


def _distance_buckets(length: int) -> Tensor:
    """MPNet gives each direction half of the buckets. Near distances have one each, and far ones share by logarithm."""
    places = torch.arange(length)
    ahead = places[None] - places[:, None]
    half, exact, distance = DISTANCE_BUCKETS // 2, DISTANCE_BUCKETS // 4, ahead.abs()
    far = exact + ((distance.clamp(min=1) / exact).log() / math.log(_LONGEST_DISTANCE / exact) * (half - exact)).long()
    return (ahead > 0) * half + torch.where(distance < exact, distance, far.clamp(max=half - 1))
