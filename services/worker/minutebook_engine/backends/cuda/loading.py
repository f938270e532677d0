"""Puts a model on a GPU, behind the kernels if they pass their check and behind plain torch if not."""

import gc
from dataclasses import replace

import torch

from minutebook_engine.backends.base import Backend
from minutebook_engine.backends.cuda.self_check import self_check
from minutebook_engine.backends.plain.backend import TorchBackend
from minutebook_engine.backends.plain.model import Model
from minutebook_engine.checkpoint.folder import Checkpoint
from minutebook_engine.messages import EngineError, EngineOptions
from minutebook_engine.scheduling.capacity import Capacity
from minutebook_engine.sizing import gpu_capacity

_PLAIN_PREFILL_BUDGET = 256


def load_on_gpu(checkpoint: Checkpoint, options: EngineOptions, notices: list[str]) -> Backend:
    device = _find_device(options.device or "cuda")
    torch.cuda.set_device(device)
    dtype = torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    if options.quantize == "int8":
        notices.append(f"int8 is for CPUs only; on {device} the model runs in {dtype}.")
    try:
        model = Model.load(checkpoint.config, checkpoint.tensors, device, dtype)
        torch.cuda.empty_cache()
        free, _ = torch.cuda.mem_get_info(device)
        return fastest_backend(model, gpu_capacity(checkpoint.config, options, free), notices)
    except torch.OutOfMemoryError:
        raise EngineError(f"The model and its KV cache do not fit in the free memory of {device}.") from None


def fastest_backend(model: Model, capacity: Capacity, notices: list[str]) -> Backend:
    try:
        return _checked_kernels(model, capacity)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # Triton may be missing, or lack a compiler, or fail in any way on a new device.
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
    failure = f"THE GPU KERNELS FAILED THEIR SELF-CHECK ({cause})."
    gc.collect()
    if model.device.type == "cuda":
        try:
            torch.cuda.synchronize()
            torch.cuda.empty_cache()
        except RuntimeError:
            raise EngineError(f"{failure} The fault has left the device unusable by this process.") from None
    notices.append(f"{failure} Using plain torch, which is much slower.")
    # Plain attention may hold all of a step's scores at once.
    return TorchBackend(model, replace(capacity, prefill_budget=min(capacity.prefill_budget, _PLAIN_PREFILL_BUDGET)))


def _checked_kernels(model: Model, capacity: Capacity) -> Backend:
    from minutebook_engine.backends.cuda.backend import TritonBackend

    backend = TritonBackend(model, capacity)
    self_check(backend, model)
    return backend


def _find_device(name: str) -> str:
    kind, _, number = name.partition(":")
    count = torch.cuda.device_count()
    if kind != "cuda" or not (number or "0").isdigit() or int(number or 0) >= count:
        raise EngineError(f"There is no device {name}: torch {torch.__version__} finds {count} CUDA devices here.")
    return f"cuda:{int(number or 0)}"
