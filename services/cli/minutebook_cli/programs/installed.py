"""Programs that this machine already has."""

import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_OFF_THE_PATH = (
    "usr/sbin",
    "usr/local/sbin",
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "opt/homebrew/bin",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
)


def installed(name: str) -> Iterator[Path]:
    """Every copy of a program, those on the PATH first."""
    folders = [Path(folder) for folder in os.get_exec_path() if folder]
    folders += [folder for pattern in _OFF_THE_PATH for folder in sorted(Path("/").glob(pattern), reverse=True)]
    return ((folder / name).resolve() for folder in folders if os.access(folder / name, os.X_OK))


def version_of(program: Path, **run_as: Any) -> tuple[int, int]:
    """Returns a program's version, or (0, 0) if it does not run."""
    try:
        output = subprocess.run([program, "--version"], capture_output=True, text=True, cwd="/", **run_as).stdout
    except OSError:
        return 0, 0
    found = re.search(r"(\d+)\.(\d+)", output)
    return (int(found[1]), int(found[2])) if found else (0, 0)
