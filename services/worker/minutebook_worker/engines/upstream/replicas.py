"""Chooses among an upstream's addresses: the least busy of those that have not just failed."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class Replica:
    url: str
    busy: int = 0
    used_at: float = 0
    resting_until: float = 0

    def cool_down(self, seconds: float) -> None:
        self.resting_until = time.monotonic() + seconds


class ReplicaPool:
    def __init__(self, urls: Sequence[str]) -> None:
        self._replicas = [Replica(url) for url in urls]

    @property
    def any_rested(self) -> bool:
        return any(replica.resting_until <= time.monotonic() for replica in self._replicas)

    @contextmanager
    def one(self) -> Iterator[Replica]:
        now = time.monotonic()
        replica = min(self._replicas, key=lambda each: (max(each.resting_until, now), each.busy, each.used_at))
        replica.busy, replica.used_at = replica.busy + 1, now
        try:
            yield replica
        finally:
            replica.busy -= 1
