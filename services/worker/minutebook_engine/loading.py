"""Chooses a back end and builds the engine around it. torch is slow to import, so it is imported only if used."""

from pathlib import Path

from minutebook_engine.backends.base import Backend
from minutebook_engine.backends.cpu.library import CannotBuild
from minutebook_engine.backends.cpu.loading import load_int8
from minutebook_engine.checkpoint.folder import Checkpoint
from minutebook_engine.engine import Engine
from minutebook_engine.host import has_gpu_driver
from minutebook_engine.messages import EngineInfo, EngineOptions
from minutebook_engine.sampling.grammar import Grammars


def load_engine(options: EngineOptions) -> Engine:
    checkpoint, notices = Checkpoint.open(Path(options.folder)), list[str]()
    backend = _load_backend(checkpoint, options, notices)
    if options.speculate and not backend.capacity.step_overhead:
        notices.append(f"`speculate` has no effect on the {backend.name} back end, where it could change a token.")
    loaded = engine_info(backend, checkpoint.config.vocabulary, checkpoint.stop_tokens, tuple(notices))
    return Engine(backend, loaded, Grammars(checkpoint.folder, loaded))


def engine_info(
    backend: Backend, vocabulary: int, stop_tokens: tuple[int, ...], notices: tuple[str, ...] = ()
) -> EngineInfo:
    return EngineInfo(
        device=backend.device,
        backend=backend.name,
        quantize=backend.quantize,
        context_length=backend.capacity.context_length,
        slots=backend.capacity.slots,
        vocabulary_size=vocabulary,
        stop_tokens=stop_tokens,
        notices=notices,
    )


def _load_backend(checkpoint: Checkpoint, options: EngineOptions, notices: list[str]) -> Backend:
    if _wants_gpu(options):
        from minutebook_engine.backends.cuda.loading import load_on_gpu

        return load_on_gpu(checkpoint, options, notices)
    if options.quantize != "none":
        try:
            return load_int8(checkpoint, options, notices)
        except CannotBuild as reason:
            notices.append(f"Using torch in float32, which is several times slower than int8, because {reason}.")
    from minutebook_engine.backends.plain.loading import load_on_cpu

    return load_on_cpu(checkpoint, options)


def _wants_gpu(options: EngineOptions) -> bool:
    if options.device or not has_gpu_driver():
        return options.device not in (None, "cpu")
    import torch

    return torch.cuda.is_available()
