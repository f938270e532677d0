"""The structures of `c/model.h`, field for field."""

from ctypes import Structure, c_float, c_int32, c_void_p


def _fields(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


class CLinear(Structure):
    _fields_ = _fields(c_void_p, "blocks bias")


class CLayer(Structure):
    _fields_ = (
        *_fields(c_void_p, "attention_norm query_norm key_norm mlp_norm"),
        *_fields(CLinear, "qkv output gate_up down"),
    )


class CModel(Structure):
    _fields_ = (
        *_fields(c_int32, "layer_count hidden mlp heads kv_heads head_size vocabulary"),
        *_fields(c_int32, "pages context_length max_tokens max_picks threads"),
        *_fields(c_float, "norm_epsilon"),
        *_fields(c_void_p, "embedding frequencies final_norm layers"),
        *_fields(CLinear, "head"),
        *_fields(c_void_p, "cache logits"),
    )


class CBatch(Structure):
    _fields_ = (
        *_fields(c_int32, "token_count span_count page_count pick_count"),
        *_fields(c_void_p, "tokens positions pages picks spans"),
    )


def padded(size: int, unit: int = 32) -> int:
    """Pads a size, by default to the number of inputs in a `Block`."""
    return -(-size // unit) * unit
