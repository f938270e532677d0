"""Where fetched programs live."""

import fcntl
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from platformdirs import site_cache_path, user_cache_path

from minutebook_settings import ConfigError


class FetchError(Exception):
    """One source could not supply a program."""


def cache_folder() -> Path:
    if chosen := os.environ.get("MINUTEBOOK_CACHE"):
        return Path(chosen).expanduser().absolute()
    # Root runs Postgres as another user, who cannot enter root's home.
    return site_cache_path("minutebook") if os.geteuid() == 0 else user_cache_path("minutebook")


def cached(name: str, fetch: Callable[[Path], None]) -> Path:
    """Returns the cache's folder `name`.

    `fetch` fills it once, however many processes ask, and again if interrupted.
    """
    folder = cache_folder() / name
    complete = folder / ".complete"
    if complete.exists():
        return folder
    umask = os.umask(0o022)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with (folder.parent / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                print(f"Fetching {name} into {folder.parent}", file=sys.stderr, flush=True)
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                fetch(folder)
                complete.touch()
    except OSError as error:
        raise ConfigError(f"Cannot keep {name} in {folder}: {error}. Set MINUTEBOOK_CACHE to another folder.") from None
    finally:
        os.umask(umask)
    return folder
