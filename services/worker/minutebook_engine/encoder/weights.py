"""Finds the tensors of an encoder's weights, under each family's names. It does not import torch."""

from pathlib import Path

from minutebook_engine.checkpoint.tensors import StoredTensor, find_tensors, tensor_names
from minutebook_engine.checkpoint.weights import WeightSpec
from minutebook_engine.encoder.config import EncoderConfig

DISTANCE_BUCKETS = 32

_WORDS = "embeddings.word_embeddings.weight"
_BERT_ATTENTION = ("self.query", "self.key", "self.value", "output.dense", "output.LayerNorm")
_MPNET_ATTENTION = ("attn.q", "attn.k", "attn.v", "attn.o", "LayerNorm")


def find_encoder_weights(folder: Path, config: EncoderConfig) -> dict[str, list[StoredTensor]]:
    """A checkpoint that was saved with a head has a prefix, such as `bert.`, on all its other tensors."""
    root = next((name.removesuffix(_WORDS) for name in tensor_names(folder) if name.endswith(_WORDS)), "")
    hidden = config.hidden
    specs = {
        "words": WeightSpec({root + _WORDS: (config.vocabulary, hidden)}),
        "positions": WeightSpec({f"{root}embeddings.position_embeddings.weight": (config.positions, hidden)}),
        **_module("norm", [f"{root}embeddings.LayerNorm"], hidden),
    }
    if config.token_types:
        specs["types"] = WeightSpec({f"{root}embeddings.token_type_embeddings.weight": (config.token_types, hidden)})
    if config.family == "mpnet":
        name = f"{root}encoder.relative_attention_bias.weight"
        specs["distances"] = WeightSpec({name: (DISTANCE_BUCKETS, config.heads)})
    for layer in range(config.layers):
        specs |= _layer(config, str(layer), f"{root}encoder.layer.{layer}")
    if config.task == "rerank":
        is_bert = config.family == "bert"
        specs |= _module("pooler", [f"{root}pooler.dense" if is_bert else "classifier.dense"], hidden, hidden)
        specs |= _module("score", ["classifier" if is_bert else "classifier.out_proj"], 1, hidden)
    return find_tensors(folder, specs)


def _layer(config: EncoderConfig, ours: str, theirs: str) -> dict[str, WeightSpec]:
    names = _MPNET_ATTENTION if config.family == "mpnet" else _BERT_ATTENTION
    *qkv, output, norm = (f"{theirs}.attention.{name}" for name in names)
    hidden, mlp = config.hidden, config.mlp
    return {
        **_module(f"{ours}.qkv", qkv, hidden, hidden),
        **_module(f"{ours}.output", [output], hidden, hidden),
        **_module(f"{ours}.attention_norm", [norm], hidden),
        **_module(f"{ours}.up", [f"{theirs}.intermediate.dense"], mlp, hidden),
        **_module(f"{ours}.down", [f"{theirs}.output.dense"], hidden, mlp),
        **_module(f"{ours}.mlp_norm", [f"{theirs}.output.LayerNorm"], hidden),
    }


def _module(name: str, sources: list[str], *shape: int) -> dict[str, WeightSpec]:
    return {
        name: WeightSpec({f"{source}.weight": shape for source in sources}),
        f"{name}_bias": WeightSpec({f"{source}.bias": shape[:1] for source in sources}),
    }
