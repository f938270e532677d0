"""Files that hold secrets. Each has mode 0600, and appears whole or not at all."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path


def write_private(path: Path, text: str) -> None:
    """Writes a private file. An identical file is left alone, which lets a server restart on a full disk."""
    with suppress(OSError, ValueError):
        if path.read_text(encoding="utf-8") == text and path.stat().st_mode & 0o777 == 0o600:
            return
    _draft(path.parent, text).replace(path)


def create_private(path: Path, text: str) -> bool:
    """Creates a private file. Returns False if it exists, even if another process made it only a moment ago."""
    draft = _draft(path.parent, text)
    try:
        with suppress(FileExistsError):
            path.hardlink_to(draft)
            return True
        return False
    finally:
        draft.unlink()


def make_private_folder(folder: Path) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)


def _draft(folder: Path, text: str) -> Path:
    make_private_folder(folder)
    descriptor, name = tempfile.mkstemp(dir=folder)
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8") as draft:
            draft.write(text)
            draft.flush()
            os.fsync(descriptor)
    except OSError:
        Path(name).unlink()
        raise
    return Path(name)
