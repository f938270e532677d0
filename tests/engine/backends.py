"""Builds each back end directly, with a capacity of the test's choosing."""

from minutebook_engine.backends.cpu.backend import Int8Backend
from minutebook_engine.backends.cpu.disk_cache import cache_folder
from minutebook_engine.backends.cpu.library import best_flags, load_library
from minutebook_engine.backends.cpu.packing import load_packed
from minutebook_engine.checkpoint.folder import Checkpoint
from tests.engine.support import ROOMY


def int8_backend(folder, capacity=ROOMY, flags=None, threads=2):
    checkpoint, library = Checkpoint.open(folder), load_library(cache_folder(), flags or best_flags())
    # Each weight gets an allocation of its own, so that the sanitizer sees a read past its end.
    weights = {name: weight.copy() for name, weight in load_packed(cache_folder(), library, checkpoint.tensors).items()}
    return Int8Backend(library, checkpoint.config, weights, capacity, threads)


def torch_model(folder, device="cpu", dtype="float32"):
    import torch

    from minutebook_engine.backends.plain.model import Model

    torch.set_num_threads(1)
    checkpoint = Checkpoint.open(folder)
    return Model.load(checkpoint.config, checkpoint.tensors, device, getattr(torch, dtype))


def torch_backend(folder, capacity=ROOMY, device="cpu"):
    from minutebook_engine.backends.plain.backend import TorchBackend

    return TorchBackend(torch_model(folder, device), capacity)
