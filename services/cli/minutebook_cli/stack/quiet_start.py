"""Until `up` has printed its banner, which says all that they would, its services log only warnings and errors."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from minutebook_cli.errors import ERROR_FD_VARIABLE


@contextmanager
def quiet_start(data: Path) -> Iterator[None]:
    _mark(data).touch()
    try:
        yield
    finally:
        _mark(data).unlink(missing_ok=True)


def follow_quiet_start(data: Path) -> None:
    if ERROR_FD_VARIABLE in os.environ:  # Only a child of `up` shares its output.
        for handler in logging.root.handlers:
            handler.addFilter(lambda record: record.levelno > logging.INFO or not _mark(data).exists())


def _mark(data: Path) -> Path:
    return data / "run" / "starting"
