"""The models that our own engine runs: each one's checkpoint, and the device for it."""

import os
import shlex
import shutil
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

from minutebook_cli.doctor.finding import Finding, fault, ok, warning
from minutebook_cli.stack.gpus import count_gpus
from minutebook_engine.host import available_memory, has_gpu_driver, usable_cores
from minutebook_settings import ConfigError, LocalModel


def check_devices(models: dict[str, LocalModel]) -> Iterator[Finding]:
    gpus = count_gpus() if models else 0
    findings = [each for name, model in models.items() if (each := _check_device(name, model, gpus))]
    room = f"{usable_cores()} cores and {available_memory() / 2**30:.1f} GiB of free memory"
    yield from findings or [ok("device", f"{room}; GPUs: {gpus}." if models else f"{room}. No model runs here.")]


def _check_device(name: str, model: LocalModel, gpus: int) -> Finding | None:
    has_cpu_build = version("torch").endswith("+cpu")
    remedy = "Install torch's CUDA build." if has_cpu_build else "Check nvidia-smi and CUDA_VISIBLE_DEVICES."
    if model.device and model.device != "cpu" and int(model.device.partition(":")[2] or 0) >= gpus:
        detail = f"{name} asks for {model.device}, and there are {gpus} usable GPUs."
        return fault("device", detail, f"{remedy} Or change the model's device.")
    if not (model.device or gpus) and has_gpu_driver():
        return warning("device", f"There is a GPU driver, but {name} will run on the CPU.", remedy)
    compiler = shlex.split(os.environ.get("CC") or "cc")[0]
    if (
        (model.device == "cpu" or not gpus)
        and model.task == "chat"
        and model.quantize != "none"
        and not shutil.which(compiler)
    ):
        detail = f"There is no C compiler ({compiler}), so {name} may run several times slower."
        return warning("device", detail, "Install gcc or clang, or name one in CC.")
    return None


def check_checkpoint(name: str, model: LocalModel) -> Finding:
    from minutebook_engine.checkpoint.folder import Checkpoint as Weights
    from minutebook_engine.encoder.config import read_encoder_config
    from minutebook_engine.encoder.weights import find_encoder_weights
    from minutebook_engine.messages import EngineError
    from minutebook_worker.engines.local.checkpoint import CheckpointFiles
    from minutebook_worker.engines.local.hub import HubRepository

    check, given = f"model {name}", Path(model.checkpoint).expanduser()
    try:
        if (
            folder := given if given.is_dir() else HubRepository(model.checkpoint, model.revision).cached_folder()
        ) is None:
            advice = "A worker will fetch it from the hub. If it is gated or private, set HF_TOKEN."
            return warning(check, f"{model.checkpoint} is neither a folder nor in the hub's cache.", advice)
        CheckpointFiles(model.checkpoint, folder, task=model.task).check_all_but_weights()
        if model.task == "chat":
            Weights.open(folder)
        else:
            find_encoder_weights(folder, read_encoder_config(folder, model.task))
    except (ConfigError, EngineError, OSError) as error:
        return fault(check, str(error), "Correct the model's checkpoint, fetch it again, or use an upstream.")
    return ok(check, f"The checkpoint in {folder} is whole.")
