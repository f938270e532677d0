"""Collects every service's metrics over plain NATS, so that workers need no port and one scrape shows them all."""

import asyncio
import json
import re
import zlib
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress

import nats.errors
from prometheus_client import Metric

from minutebook_log.nats.bus import Bus
from minutebook_log.nats.layout import ROOT
from minutebook_runtime.presence import Presence
from minutebook_runtime.telemetry.metrics import REGISTRY, initialise_series

_SUBJECT = f"{ROOT}.metrics"
_ANSWER_TIME = 2.0


def process_of(presence: Presence) -> str:
    return f"{presence.host}:{presence.pid}"


@asynccontextmanager
async def serve_metrics(bus: Bus, me: Presence) -> AsyncIterator[None]:
    """Answers scrapes. A process is in the roster once for each model, so a queue group makes it answer only once."""

    async def answer(_: bytes) -> bytes:
        return _report(me)

    initialise_series(me.role, me.model)
    async with bus.serve(_SUBJECT, answer, queue=re.sub(r"\W", "-", process_of(me))):
        yield


async def scrape_metrics(bus: Bus, me: Presence, present: Iterable[Presence]) -> tuple[list[Metric], set[str]]:
    """Returns the metrics, and the processes that reported them. While NATS is down, only the caller's own."""
    gathered = _MergedMetrics()
    gathered.add(_report(me))
    if bus.connected_for:
        with suppress(TimeoutError, nats.errors.Error):
            await _request_reports(bus, gathered, set(map(process_of, present)))
    return list(gathered.families.values()), gathered.processes


class _MergedMetrics:
    def __init__(self) -> None:
        self.families: dict[str, Metric] = {}
        self.processes: set[str] = set()

    def add(self, report: bytes) -> None:
        source, families = json.loads(zlib.decompress(report))
        if source["process"] in self.processes:
            return
        self.processes.add(source["process"])
        for name, help, kind, samples in families:
            family = self.families.setdefault(name, Metric(name, help, kind))
            for sample, labels, value in samples:
                family.add_sample(sample, labels | source, value)


async def _request_reports(bus: Bus, gathered: _MergedMetrics, expected: set[str]) -> None:
    """Collects the reports on a plain inbox, since a FastStream request takes only the first reply."""
    inbox = await bus.client.subscribe(bus.client.new_inbox())
    try:
        async with asyncio.timeout(_ANSWER_TIME):
            await bus.client.publish(_SUBJECT, reply=inbox.subject)
            while expected - gathered.processes:
                if report := (await inbox.next_msg(timeout=None)).data:
                    gathered.add(report)
    finally:
        await inbox.unsubscribe()


def _report(me: Presence) -> bytes:
    families = [
        (family.name, family.documentation, family.type, [sample[:3] for sample in family.samples])
        for family in REGISTRY.collect()
        if me.role == "projector" or not family.name.startswith("minutebook_projector")
    ]
    return zlib.compress(json.dumps([{"role": me.role, "process": process_of(me)}, families]).encode(), 1)
