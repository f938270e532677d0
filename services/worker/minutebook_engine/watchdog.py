"""Notices work that never ends.

It counts pulses rather than time, so that a paused machine does not look like a hang.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import get_ident
from typing import NamedTuple

from minutebook_engine import pipe


class _Work(NamedTuple):
    what: str
    seconds: float
    since: int
    ids: Callable[[], list[int]]


class Watchdog:
    def __init__(self) -> None:
        self._pulses = 0
        self._by_thread: dict[int, _Work] = {}

    @contextmanager
    def over(self, what: str, seconds: float, ids: Callable[[], list[int]]) -> Iterator[None]:
        """Watches a block of work. `ids` gives the requests that it is for."""
        self._by_thread[get_ident()] = _Work(what, seconds, self._pulses, ids)
        try:
            yield
        finally:
            del self._by_thread[get_ident()]

    def pulse(self) -> pipe.Hung | None:
        before, self._pulses = self._pulses, self._pulses + 1
        for work in self._by_thread.copy().values():
            if (before - work.since) * pipe.PULSE >= work.seconds:
                return pipe.Hung(work.ids(), f"{work.what} took over {work.seconds:g} s.")
        return None
