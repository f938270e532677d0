"""Shows how far long work has come, beside a command's output."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_ON_A_TERMINAL, _IN_A_FILE = 0.5, 5.0


@contextmanager
def show_progress(doing: str) -> Iterator[Callable[[int, int], None]]:
    """Yields a callback that prints progress. Work that ends quickly prints nothing."""
    is_live = sys.stderr.isatty()
    every, began = _ON_A_TERMINAL if is_live else _IN_A_FILE, time.monotonic()
    shown_at = began

    def show(done: int, total: int) -> None:
        nonlocal shown_at
        if time.monotonic() - shown_at >= every:
            shown_at = time.monotonic()
            print(f"{doing}: {done:,} of {total:,}", end="\r" if is_live else "\n", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if is_live and shown_at != began:
            print("\x1b[K", end="", file=sys.stderr, flush=True)
