"""Each family against transformers, on a tiny random checkpoint that transformers wrote in shards."""

import json

import numpy as np
import pytest
import torch
import transformers

from minutebook_engine.checkpoint.config import read_config
from tests.engine.backends import int8_backend, torch_backend
from tests.engine.support import TINY, engine_on, logits_along, prompt, random_weight, worst_error, write_checkpoint

LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
FAMILIES = {
    "llama3": ("Llama", torch.bfloat16, {"rope_parameters": LLAMA3_ROPE | {"rope_theta": 500.0}}),
    "llama-tied-biased": (
        "Llama",
        torch.float32,
        {"tie_word_embeddings": True, "attention_bias": True, "mlp_bias": True},
    ),
    "llama-linear": (
        "Llama",
        torch.float32,
        {"rope_parameters": {"rope_type": "linear", "factor": 4.0, "rope_theta": 1e4}},
    ),
    "mistral": ("Mistral", torch.float16, {"head_dim": 24, "sliding_window": None}),
    "qwen2": ("Qwen2", torch.bfloat16, {"tie_word_embeddings": True}),
    "qwen3": ("Qwen3", torch.bfloat16, {"head_dim": 32, "rms_norm_eps": 1e-2}),
}
TEXTS = [prompt(100), prompt(23, seed=1)]
TAIL = 6


@pytest.fixture(scope="module", params=FAMILIES)
def family(request, tmp_path_factory):
    name, dtype, changes = FAMILIES[request.param]
    random = np.random.default_rng(0)
    model = getattr(transformers, f"{name}ForCausalLM")(getattr(transformers, f"{name}Config")(**TINY | changes)).eval()
    folder = tmp_path_factory.mktemp(request.param)
    with torch.no_grad():
        for key, weight in model.named_parameters():  # Fresh biases are 0 and norms 1, which would hide mistakes.
            weight.data = torch.from_numpy(random_weight(random, key, weight.shape)).to(dtype)
        model.save_pretrained(folder, max_shard_size="60KB")
        expected = [model.float()(torch.tensor([text])).logits[0, -TAIL:].numpy() for text in TEXTS]
    assert len(list(folder.glob("*.safetensors"))) > 1
    return folder, np.array(expected)


@pytest.mark.parametrize(("backend", "tolerance"), [(torch_backend, 1e-4), (int8_backend, 0.005)])
def test_logits_match_transformers(family, backend, tolerance):
    folder, expected = family
    assert worst_error(logits_along(engine_on(backend(folder)), TEXTS, TAIL), expected) < tolerance


def test_rope_settings_are_read_as_older_checkpoints_spell_them(tmp_path):
    old = write_checkpoint(tmp_path / "old", rope_theta=500.0, rope_scaling=LLAMA3_ROPE)
    new = write_checkpoint(tmp_path / "new", rope_parameters=LLAMA3_ROPE | {"rope_theta": 500.0})
    assert read_config(old) == read_config(new) != read_config(write_checkpoint(tmp_path / "plain", rope_theta=500.0))


@pytest.mark.parametrize(("name", "expected"), [("MistralForCausalLM", 100), ("Qwen2ForCausalLM", 256)])
def test_a_sliding_window_in_use_limits_the_context(tmp_path, name, expected):
    (tmp_path / "config.json").write_text(json.dumps(TINY | {"architectures": [name], "sliding_window": 100}))
    assert read_config(tmp_path).context_length == expected
