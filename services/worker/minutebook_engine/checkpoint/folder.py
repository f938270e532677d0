from dataclasses import dataclass
from pathlib import Path
from typing import Self

from minutebook_engine.checkpoint.config import ModelConfig, read_config
from minutebook_engine.checkpoint.stop_tokens import read_stop_tokens
from minutebook_engine.checkpoint.tensors import StoredTensor, find_tensors
from minutebook_engine.checkpoint.weights import model_weights
from minutebook_engine.messages import EngineError


@dataclass(frozen=True)
class Checkpoint:
    """A folder that holds all that the engine needs. No weight has been read yet."""

    folder: Path
    config: ModelConfig
    tensors: dict[str, list[StoredTensor]]
    stop_tokens: tuple[int, ...]

    @classmethod
    def open(cls, folder: Path) -> Self:
        if not folder.is_dir():
            raise EngineError(f"There is no checkpoint folder at {folder}.")
        config = read_config(folder)
        tensors = find_tensors(folder, model_weights(config))
        return cls(folder, config, tensors, read_stop_tokens(folder, config.vocabulary))
