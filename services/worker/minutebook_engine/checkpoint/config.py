"""The shape of a model, from its `config.json`. The four families differ only in what is listed here."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from minutebook_engine.checkpoint.files import read_json
from minutebook_engine.checkpoint.rope import SCALINGS, rope_frequencies, rope_type
from minutebook_engine.messages import EngineError

_FAMILIES = {
    "LlamaForCausalLM": "llama",
    "MistralForCausalLM": "mistral",
    "Qwen2ForCausalLM": "qwen2",
    "Qwen3ForCausalLM": "qwen3",
}


@dataclass(frozen=True)
class ModelConfig:
    layers: int
    hidden: int
    mlp: int
    heads: int
    kv_heads: int
    head_size: int
    vocabulary: int
    context_length: int
    norm_epsilon: float
    frequencies: tuple[float, ...]
    tied_head: bool = False
    qk_norm: bool = False
    qkv_bias: bool = False
    output_bias: bool = False
    mlp_bias: bool = False

    @property
    def qkv_heads(self) -> int:
        return self.heads + 2 * self.kv_heads

    @property
    def layer_parameters(self) -> int:
        """The weights that every token is multiplied by, in all layers together."""
        return self.layers * self.hidden * ((self.qkv_heads + self.heads) * self.head_size + 3 * self.mlp)

    @property
    def cached_values_per_token(self) -> int:
        return 2 * self.layers * self.kv_heads * self.head_size


def read_config(folder: Path) -> ModelConfig:
    raw = read_json(folder / "config.json")
    try:
        family = _family(raw)
        _refuse_unsupported(raw)
        return _checked(_parse(raw, family))
    except KeyError as error:
        raise EngineError(f"{folder / 'config.json'} does not give {error}.") from None
    except (TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise EngineError(f"{folder / 'config.json'} does not describe a model: {error}") from None


def _family(raw: dict[str, Any]) -> str:
    name = (raw.get("architectures") or [raw.get("model_type", "(unnamed)")])[0]
    family: str = _FAMILIES.get(name, name)
    if family not in _FAMILIES.values():
        raise _unsupported(f"the architecture {name} (only Llama, Mistral, Qwen2 and Qwen3)")
    return family


def _refuse_unsupported(raw: dict[str, Any]) -> None:
    if quantization := raw.get("quantization_config"):
        raise _unsupported(f"checkpoints quantized with {quantization.get('quant_method', 'another tool')}")
    if raw.get("hidden_act", "silu") != "silu":
        raise _unsupported(f"the activation {raw['hidden_act']}")
    if rope_type(raw) not in SCALINGS:
        raise _unsupported(f"the RoPE scaling {rope_type(raw)}")
    if raw.get("partial_rotary_factor", 1) != 1:
        raise _unsupported("partial RoPE")


def _unsupported(what: str) -> EngineError:
    return EngineError(f"The local engine does not run {what}. Serve it elsewhere and name that server in `upstream`.")


def _parse(raw: dict[str, Any], family: str) -> ModelConfig:
    hidden, heads = int(raw["hidden_size"]), int(raw["num_attention_heads"])
    head_size = int(raw.get("head_dim") or (128 if family == "qwen3" else hidden // heads))
    attention_bias = family in ("llama", "qwen3") and bool(raw.get("attention_bias"))
    return ModelConfig(
        layers=int(raw["num_hidden_layers"]),
        hidden=hidden,
        mlp=int(raw["intermediate_size"]),
        heads=heads,
        kv_heads=int(raw.get("num_key_value_heads") or heads),
        head_size=head_size,
        vocabulary=int(raw["vocab_size"]),
        context_length=_context_length(raw, family),
        norm_epsilon=float(raw.get("rms_norm_eps", 1e-6)),
        frequencies=rope_frequencies(raw, head_size),
        tied_head=bool(raw.get("tie_word_embeddings")),
        qk_norm=family == "qwen3",
        qkv_bias=attention_bias or family == "qwen2",
        output_bias=attention_bias,
        mlp_bias=family == "llama" and bool(raw.get("mlp_bias")),
    )


def _context_length(raw: dict[str, Any], family: str) -> int:
    """Returns the context length, capped at any sliding window, since attention here always sees the whole context."""
    length = int(raw.get("max_position_embeddings", 2048))
    window = raw.get("sliding_window") if family == "mistral" or raw.get("use_sliding_window") else None
    return min(length, int(window or length))


def _checked(config: ModelConfig) -> ModelConfig:
    if min(config.layers, config.hidden, config.mlp, config.heads, config.kv_heads, config.head_size) < 1:
        raise ValueError("a size is not positive")
    if config.heads % config.kv_heads or config.head_size % 2:
        raise ValueError("the attention heads do not divide evenly")
    return config
