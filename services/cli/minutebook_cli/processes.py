"""Ending processes for certain."""

import time
from contextlib import suppress

import psutil


def is_alive(process: psutil.Process) -> bool:
    """A zombie counts as dead: in a container, nothing may ever collect it."""
    try:
        return process.is_running() and (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1)
    except psutil.NoSuchProcess:
        return False


def kill(*processes: psutil.Process) -> None:
    """Returns once they have let go of their ports and files."""
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    while any(map(is_alive, processes)):
        time.sleep(0.01)
