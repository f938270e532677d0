"""The Postgres programs, and who runs them."""

import os
import pwd
from functools import cache, partial
from pathlib import Path
from typing import Any

from minutebook_cli.programs.cache import FetchError, cached
from minutebook_cli.programs.conda import install_conda_package
from minutebook_cli.programs.installed import installed, version_of
from minutebook_settings import ConfigError

_OLDEST = 14
_FETCHED = 17


def run_as() -> dict[str, Any]:
    """Arguments for `subprocess`. Postgres refuses to run as root, so root runs it as an unprivileged user."""
    if os.geteuid() != 0:
        return {}
    users = {user.pw_name: (user.pw_uid, user.pw_gid) for user in pwd.getpwall()}
    uid, gid = users.get("postgres") or users.get("nobody") or (65534, 65534)
    return {"user": uid, "group": gid, "extra_groups": []}


@cache
def postgres_programs(major: int | None) -> Path:
    """The folder with `initdb` and `postgres`. A cluster that exists needs the `major` version that made it."""
    for program in installed("postgres"):
        found, _ = version_of(program, **run_as())
        if (found == major if major else found >= _OLDEST) and program.with_name("initdb").exists():
            return program.parent
    return fetched_postgres(major or _FETCHED)


def fetched_postgres(major: int) -> Path:
    try:
        folder = cached(f"postgres-{major}", partial(install_conda_package, f"postgresql {major}.*")) / "bin"
    except FetchError as error:
        raise ConfigError(f"Cannot fetch Postgres {major} ({error}). Install it, or set postgres.url.") from None
    if version_of(folder / "postgres", **run_as()) == (0, 0):
        raise ConfigError(
            f"Cannot run {folder / 'postgres'}. Set MINUTEBOOK_CACHE to a folder that all users can enter."
        )
    return folder
