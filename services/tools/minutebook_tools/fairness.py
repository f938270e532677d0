"""Shares a service's slots among the owners of its calls."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from minutebook_events.queueing import may_start_call


class FairShare:
    def __init__(self, slots: int) -> None:
        self._slots, self._running = slots, Counter[str]()

    def admits(self, owner: str) -> bool:
        return may_start_call(self._running[owner], self._running.total(), slots=self._slots)

    @contextmanager
    def counting(self, owner: str) -> Iterator[None]:
        self._running += {owner: 1}
        try:
            yield
        finally:
            self._running -= {owner: 1}
