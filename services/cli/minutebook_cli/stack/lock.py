"""The lock that allows only one stack in a data folder."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from minutebook_cli.private_files import make_private_folder
from minutebook_settings import ConfigError


@contextmanager
def locked(data: Path) -> Iterator[None]:
    """Locks the folder. The system releases the lock when its holder dies, so it is never stale."""
    try:
        make_private_folder(data)
        lock = (data / "lock").open("w")
    except OSError as error:
        cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise ConfigError(f"Cannot use {data} as the data folder: {cause}.") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConfigError(f"A stack is already running in {data}. Stop it, or choose another --data.") from None
        yield
