"""What `minutebook up` leaves in the data folder, so that other commands can find and join it."""

from contextlib import suppress
from pathlib import Path


def stack_file(data: Path) -> Path:
    return data / "run" / "settings.json"


def trial_file(data: Path, reload_id: str) -> Path:
    """Holds a reload's settings until every service is ready for them. One that restarts must not get them."""
    return data / "run" / f"trial-{reload_id}.json"


def origin_file(data: Path) -> Path:
    """Holds the identity of the folder in which the stack's file was written."""
    return data / "run" / "origin"


def identity_of(folder: Path) -> str:
    """A folder keeps it when it is renamed. A copy has another, and so has a snapshot, which keeps only the inode."""
    facts = folder.stat()
    return f"{facts.st_dev}-{facts.st_ino}"


def has_stack_file(data: Path) -> bool:
    """One that came with a copy of the folder does not count, since it leads to the original's servers."""
    with suppress(FileNotFoundError, NotADirectoryError):
        if origin_file(data).read_text() != identity_of(data):
            return False
    return stack_file(data).exists()
