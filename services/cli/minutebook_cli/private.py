"""Files that hold secrets. Each has mode 0600, and appears whole or not at all."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path


def write_private(path: Path, text: str) -> None:
    _draft(path.parent, text).replace(path)


def create_private(path: Path, text: str) -> bool:
    """False if the file exists, even if another process made it only a moment ago."""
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
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=folder, delete=False) as draft:
        draft.write(text)
        draft.flush()
        os.fsync(draft.fileno())
    return Path(draft.name)
