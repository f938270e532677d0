"""Progress reports from long-running work."""

from collections.abc import Callable
from typing import TypeAlias

ProgressCallback: TypeAlias = Callable[[int, int], None]
"""Called with how much is done, and the total."""


def ignore_progress(done: int, total: int) -> None:
    """A progress callback that does nothing."""
