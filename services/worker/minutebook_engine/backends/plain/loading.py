import torch

from minutebook_engine.backends.plain.backend import TorchBackend
from minutebook_engine.backends.plain.model import Model
from minutebook_engine.checkpoint.folder import Checkpoint
from minutebook_engine.host import usable_cores
from minutebook_engine.messages import EngineOptions
from minutebook_engine.sizing import cpu_capacity


def load_on_cpu(checkpoint: Checkpoint, options: EngineOptions) -> TorchBackend:
    # torch's threads wait for each other after every operation, so one without a core stalls them all.
    torch.set_num_threads(options.threads or max(1, usable_cores() - 1))
    config = checkpoint.config
    capacity = cpu_capacity(config, options, torch.float32.itemsize * config.cached_values_per_token)
    return TorchBackend(Model.load(config, checkpoint.tensors, "cpu", torch.float32), capacity)
