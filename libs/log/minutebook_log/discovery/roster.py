"""Who is running. Services announce themselves on plain NATS: a hint for routing and status, never for safety."""

import asyncio
import os
import re
import socket
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from secrets import token_hex

import nats.errors

from minutebook_log.discovery import metrics_scrape
from minutebook_log.nats.bus import Bus
from minutebook_log.nats.layout import ROOT
from minutebook_runtime.concurrency import in_background, repeat, wait_for_event
from minutebook_runtime.presence import Presence, ServiceRole

_PRESENCE = f"{ROOT}.presence"
_ROLL_CALL = f"{ROOT}.roll-call"
_ANNOUNCE_EVERY = 1.0
_FORGET_AFTER = 3.5
_ANSWER_TIME = 0.5


def new_presence(role: ServiceRole) -> Presence:
    host, pid = socket.gethostname(), os.getpid()
    id = f"{re.sub('[^A-Za-z0-9]+', '-', host)[:24]}-{pid}-{token_hex(3)}"
    return Presence(id=id, role=role, host=host, pid=pid, reads_archive=True)


class Roster:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._last_seen: dict[str, tuple[Presence, float]] = {}
        self._changed = asyncio.Event()
        self._listening = False

    async def listen(self) -> None:
        if not self._listening:
            self._listening = True
            await self._bus.listen(_PRESENCE, self._on_presence)
        await self._bus.publish(_ROLL_CALL)

    async def roll_call(self) -> list[Presence]:
        """Asks every service to announce itself, and returns those that are running now."""
        await self.listen()
        await asyncio.sleep(_ANSWER_TIME)
        return self.present()

    def present(self, role: ServiceRole | None = None) -> list[Presence]:
        horizon = time.monotonic() - _FORGET_AFTER
        return [presence for presence, at in self._last_seen.values() if at > horizon and role in (None, presence.role)]

    def workers(self, model: str | None, *, ready: bool = True) -> list[Presence]:
        """Returns a model's ready workers, or tools services for None.

        With `ready` off, also loading and draining ones.
        """
        present = self.present("worker" if model else "tools")
        return [worker for worker in present if worker.model == model and (worker.state == "ready" or not ready)]

    def slots(self, model: str | None) -> int:
        return sum(worker.slots for worker in self.workers(model))

    async def wait_for_worker(self, model: str | None, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not self.workers(model):
            if time.monotonic() >= deadline:
                return False
            await wait_for_event(self._changed, deadline - time.monotonic())
        return True

    @asynccontextmanager
    async def announcing(self, describe: Callable[[], Presence]) -> AsyncIterator[None]:
        async def announce(_: bytes = b"") -> None:
            await self.announce(describe())

        try:
            async with (
                self._bus.serve(_ROLL_CALL, announce),
                metrics_scrape.serve_metrics(self._bus, describe()),
                in_background(repeat(announce, _ANNOUNCE_EVERY)),
            ):
                yield
        finally:
            with suppress(nats.errors.Error):
                await self.announce(describe().model_copy(update={"state": "gone"}))

    async def announce(self, presence: Presence) -> None:
        await self._bus.publish(_PRESENCE, presence.model_dump_json().encode())

    async def _on_presence(self, data: bytes) -> None:
        presence = Presence.model_validate_json(data)
        horizon = time.monotonic() - _FORGET_AFTER
        self._last_seen = {id: heard for id, heard in self._last_seen.items() if heard[1] > horizon}
        if presence.state == "gone":
            self._last_seen.pop(presence.id, None)
        else:
            self._last_seen[presence.id] = presence, time.monotonic()
        news, self._changed = self._changed, asyncio.Event()
        news.set()
