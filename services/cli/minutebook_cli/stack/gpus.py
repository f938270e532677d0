"""Counts GPUs without importing torch."""

import os
import subprocess
from importlib.metadata import version
from itertools import takewhile


def count_gpus() -> int:
    """Returns how many GPUs the engine can use, as `cuda:0` and onwards."""
    if version("torch").endswith("+cpu"):
        return 0
    try:
        listing = subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True, text=True, timeout=30).stdout
    except (OSError, subprocess.TimeoutExpired):
        return 0
    present = sum(line.startswith("GPU ") for line in listing.splitlines())
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return present
    # CUDA reads the list as far as its first invalid entry.
    return min(present, len(list(takewhile(lambda entry: _names_a_gpu(entry.strip(), present), visible.split(",")))))


def _names_a_gpu(entry: str, present: int) -> bool:
    return int(entry) < present if entry.isdecimal() else entry.startswith(("GPU-", "MIG-"))
