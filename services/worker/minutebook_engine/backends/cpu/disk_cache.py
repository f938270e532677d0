"""Files that are slow to make, kept between runs and shared by every worker on the machine."""

import fcntl
import os
import sys
from collections.abc import Callable
from pathlib import Path


def cache_folder() -> Path:
    if chosen := os.environ.get("MINUTEBOOK_CACHE"):
        return Path(chosen) / "engine"
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    return Path(os.environ.get("XDG_CACHE_HOME") or Path(usual).expanduser()) / "minutebook" / "engine"


def cached_file(path: Path, make: Callable[[Path], None], is_whole: Callable[[Path], bool]) -> Path:
    """Has one process make the file while the others wait. It gets its name only when it is whole and on disk."""
    if path.exists() and is_whole(path):
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # The kernel lets go of it if we are killed.
        if not (path.exists() and is_whole(path)):
            _make_atomically(path, make)
    return path


def _make_atomically(path: Path, make: Callable[[Path], None]) -> None:
    for abandoned in path.parent.glob(f"{path.stem}.*.partial"):
        abandoned.unlink(missing_ok=True)
    # A name of our own, because the compiler of a killed worker may still be writing to its draft.
    draft = path.with_suffix(f".{os.getpid()}.partial")
    try:
        make(draft)
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
