"""Reserves what completions may take of a holder's quota. Those that ask at one moment share one write."""

import asyncio
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from minutebook_events.errors import Refusal
from minutebook_events.quota.holders import Holder
from minutebook_events.quota.reservations import Reservation, Reservations, Verdict, reserve
from minutebook_gateway.core.quotas.meter import Meter
from minutebook_gateway.core.quotas.policy import Quota
from minutebook_gateway.core.quotas.tallies import Tallies
from minutebook_log.bus import Bus
from minutebook_log.counters import Counters
from minutebook_log.service import wait_for

_LIFE = 2 * 86_400
_LOOK_AGAIN = 0.5


class _Request(NamedTuple):
    completion: str
    most: Reservation
    until: float
    verdict: asyncio.Future[Verdict | None]


@dataclass
class _Queue:
    requests: list[_Request] = field(default_factory=list)
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    serving: asyncio.Task[None] | None = None


class Reserver:
    def __init__(self, bus: Bus, replicas: int, meter: Meter, tallies: Tallies) -> None:
        self._meter, self._tallies = meter, tallies
        self._saved = Counters(bus, "reservations", Reservations, life=_LIFE, replicas=replicas)
        self._queues: dict[Holder, _Queue] = {}
        meter.on_change = self._wake

    async def verdict(self, quota: Quota, completion: str, most: Reservation, until: float) -> Verdict | None:
        """It is `wait` only after `until`, and None if the log cannot be reached."""
        queue = self._queues.setdefault(quota.holder, _Queue())
        queue.requests.append(request := _Request(completion, most, until, asyncio.Future()))
        queue.changed.set()
        queue.serving = queue.serving or asyncio.create_task(self._serve(quota, queue))
        return await request.verdict

    def _wake(self, holder: Holder) -> None:
        if queue := self._queues.get(holder):
            queue.changed.set()

    async def _serve(self, quota: Quota, queue: _Queue) -> None:
        try:
            while queue.requests:
                await wait_for(queue.changed, _LOOK_AGAIN)
                requests = sorted(queue.requests, key=lambda each: each.most.at)
                verdicts = await self._reserve(quota, {each.completion: each.most for each in requests})
                for each in requests:
                    verdict = verdicts.get(each.completion)
                    if not each.verdict.done() and (verdict != "wait" or time.monotonic() >= each.until):
                        each.verdict.set_result(verdict)
                queue.requests = [each for each in queue.requests if not each.verdict.done()]
        finally:
            del self._queues[quota.holder]
            for each in queue.requests:
                each.verdict.cancel()

    async def _reserve(self, quota: Quota, wanted: dict[str, Reservation]) -> dict[str, Verdict]:
        verdicts = dict[str, Verdict]()

        async def with_them(before: Reservations | None) -> Reservations:
            nonlocal verdicts
            await self._meter.catch_up()  # After reading them: the tally must know each completion that has one.
            tally, now = await self._tallies.of(quota.holder), datetime.now(UTC)
            after, verdicts = reserve(quota.whose, quota.limits, tally, before or Reservations(), wanted, now)
            return after

        try:
            await self._saved.change(quota.holder.id, with_them)
        except Refusal:
            return {}
        return verdicts
