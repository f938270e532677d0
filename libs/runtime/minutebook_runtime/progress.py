"""How long work says how far it has come."""

from collections.abc import Callable
from typing import TypeAlias

ProgressCallback: TypeAlias = Callable[[int, int], None]
"""Is told how much is done, and how much there is."""


def ignore_progress(done: int, total: int) -> None:
    """For work that nobody watches."""
