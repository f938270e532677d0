"""Copies between host and device that neither side waits for."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


class UploadBuffer:
    """A device buffer whose address never changes, filled from two pinned ones in turn."""

    def __init__(self, size: int, device: torch.device) -> None:
        self.on_device = torch.zeros(size, dtype=torch.int32, device=device)
        self._hosts = [torch.zeros(size, dtype=torch.int32, pin_memory=device.type == "cuda") for _ in range(2)]
        self._copies = [record_event(device), record_event(device)]

    def begin(self) -> NDArray[np.int32]:
        """The array to fill. It holds whatever was sent two turns ago."""
        self._copies[0]()  # Steps that sample nothing are never waited for, so the host can be any way ahead.
        return self._hosts[0].numpy()

    def send(self, size: int) -> None:
        self.on_device[:size].copy_(self._hosts[0][:size], non_blocking=True)
        self._copies[0] = record_event(self.on_device.device)
        self._hosts.reverse()
        self._copies.reverse()


def upload(values: NDArray[np.generic], to: Tensor) -> None:
    source = torch.from_numpy(values)
    to.copy_(source.pin_memory() if to.is_cuda else source, non_blocking=True)


def download(tensor: Tensor) -> Tensor:
    """The copy may be read once a later `record_event` has been waited for."""
    return torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=tensor.is_cuda).copy_(tensor, non_blocking=True)


def record_event(device: torch.device) -> Callable[[], None]:
    """A function that waits for all the work queued so far."""
    return torch.cuda.current_stream(device).record_event().synchronize if device.type == "cuda" else lambda: None
