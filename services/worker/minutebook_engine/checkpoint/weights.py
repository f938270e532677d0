"""Which of a checkpoint's tensors make up each of our weights. Query, key and value are fused, as are gate and up."""

from dataclasses import dataclass
from typing import TypeAlias

from minutebook_engine.checkpoint.config import ModelConfig

Shape: TypeAlias = tuple[int, ...]


@dataclass(frozen=True)
class WeightSpec:
    """One weight: these tensors, one below the other."""

    sources: dict[str, Shape]

    @property
    def shape(self) -> Shape:
        shapes = list(self.sources.values())
        return (sum(shape[0] for shape in shapes), *shapes[0][1:])


def model_weights(config: ModelConfig) -> dict[str, WeightSpec]:
    """Has no `head` if that is tied to the embedding."""
    table = (config.vocabulary, config.hidden)
    parts = {
        "embedding": WeightSpec({"model.embed_tokens.weight": table}),
        "final_norm": WeightSpec({"model.norm.weight": (config.hidden,)}),
    }
    if not config.tied_head:
        parts["head"] = WeightSpec({"lm_head.weight": table})
    for layer in range(config.layers):
        parts |= {f"{layer}.{name}": part for name, part in _layer_parts(config, f"model.layers.{layer}").items()}
    return parts


def _layer_parts(config: ModelConfig, layer: str) -> dict[str, WeightSpec]:
    def norm(module: str, size: int) -> WeightSpec:
        return WeightSpec({f"{layer}.{module}.weight": (size,)})

    def linear(name: str, outputs: dict[str, int], inputs: int, biased: bool) -> dict[str, WeightSpec]:
        weight = WeightSpec({f"{layer}.{module}_proj.weight": (rows, inputs) for module, rows in outputs.items()})
        bias = WeightSpec({f"{layer}.{module}_proj.bias": (rows,) for module, rows in outputs.items()})
        return {name: weight, f"{name}_bias": bias} if biased else {name: weight}

    hidden, mlp, size = config.hidden, config.mlp, config.head_size
    queries, keys = config.heads * size, config.kv_heads * size
    head_norms = {"query_norm": norm("self_attn.q_norm", size), "key_norm": norm("self_attn.k_norm", size)}
    return {
        "attention_norm": norm("input_layernorm", hidden),
        **linear("qkv", {"self_attn.q": queries, "self_attn.k": keys, "self_attn.v": keys}, hidden, config.qkv_bias),
        **(head_norms if config.qk_norm else {}),
        **linear("output", {"self_attn.o": hidden}, queries, config.output_bias),
        "mlp_norm": norm("post_attention_layernorm", hidden),
        **linear("gate_up", {"mlp.gate": mlp, "mlp.up": mlp}, hidden, config.mlp_bias),
        **linear("down", {"mlp.down": hidden}, mlp, config.mlp_bias),
    }
