"""Chooses a back end and builds the engine around it."""

from pathlib import Path

from minutebook_engine.backends.base import Backend
from minutebook_engine.checkpoint.config import ModelConfig, read_config
from minutebook_engine.checkpoint.parts import model_parts
from minutebook_engine.checkpoint.stop_tokens import read_stop_tokens
from minutebook_engine.checkpoint.tensors import find_tensors
from minutebook_engine.engine import Engine
from minutebook_engine.messages import EngineError, EngineOptions, Loaded
from minutebook_engine.sampling.grammar import Grammars
from minutebook_engine.scheduling.capacity import PAGE
from minutebook_engine.sizing import cpu_capacity


def load_engine(options: EngineOptions) -> Engine:
    import torch

    from minutebook_engine.backends.plain.backend import TorchBackend
    from minutebook_engine.backends.plain.model import Model

    folder = Path(options.folder)
    if not folder.is_dir():
        raise EngineError(f"There is no checkpoint folder at {folder}.")
    if options.device not in (None, "cpu"):
        raise EngineError(f"There is no device {options.device}.")
    config = read_config(folder)
    torch.set_num_threads(options.threads or 1)
    model = Model.load(config, find_tensors(folder, model_parts(config)), "cpu", torch.float32)
    backend = TorchBackend(model, cpu_capacity(config, options, 4 * config.cached_values_per_token))
    return assemble(backend, config, folder)


def assemble(backend: Backend, config: ModelConfig, folder: Path, notices: tuple[str, ...] = ()) -> Engine:
    loaded = Loaded(
        device=backend.device,
        backend=backend.name,
        quantize=backend.quantize,
        context_length=backend.capacity.context_length,
        slots=backend.capacity.slots,
        vocabulary_size=config.vocabulary,
        stop_tokens=read_stop_tokens(folder, config.vocabulary),
        cache_tokens=backend.capacity.pages * PAGE,
        notices=notices,
    )
    return Engine(backend, loaded, Grammars(folder, loaded))
