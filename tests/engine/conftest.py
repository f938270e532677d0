import os
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download

from tests.engine.support import write_checkpoint

# Triton reads this when it is first imported, and importing transformers may do that.
os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture(scope="session")
def engine_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("engine-cache")


@pytest.fixture(autouse=True)
def _own_cache(engine_cache, monkeypatch):
    monkeypatch.setenv("MINUTEBOOK_CACHE", str(engine_cache))


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return write_checkpoint(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def smol():
    return Path(
        snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "model.safetensors"])
    )
