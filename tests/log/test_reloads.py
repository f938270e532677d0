import asyncio
import time
from contextlib import asynccontextmanager

from minutebook_events.envelope import Actor
from minutebook_log.reload import participant
from minutebook_log.reload.coordinator import reload_services
from minutebook_log.reload.messages import LastReload
from minutebook_log.reload.participant import ReloadParticipant
from minutebook_runtime.concurrency import in_background
from minutebook_settings import Settings
from tests.support.waiting import poll_until

OLD, NEW = (Settings(models={name: {"upstream": "http://127.0.0.1:1/v1"}}) for name in ("old", "new"))


class Service:
    """It notes the models of each config that it applies. `prepared` and `may_go_on` let a test hold a reload up."""

    def __init__(self, log, role, settings, on_disk):
        self.log, self.role, self.on_disk, self.reads, self.applied = log, role, on_disk, 0, []
        self.prepared, self.may_go_on, self.is_serving = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self.reloads = ReloadParticipant(log, role, settings, self._read, self._prepare)

    def _read(self, trial):
        self.reads += 1
        return self.on_disk

    @asynccontextmanager
    async def _prepare(self, settings, gateways_models):
        async def apply():
            if self.role == "gateway":
                await self.log.publish_models(settings.models)
            self.applied.append(list(settings.models or gateways_models))

        self.prepared.set()
        await self.may_go_on.wait()
        yield apply

    async def requested(self):
        self.is_serving.set()
        await asyncio.Future()

    async def applied_so_far(self):
        return self.applied


async def test_a_worker_with_no_models_that_starts_during_a_reload_gets_the_new_ones(log, monkeypatch):
    monkeypatch.setattr(participant, "_CATCH_UP_EVERY", 0.02)
    await LastReload().store(log.bus)
    await log.publish_models(OLD.models)
    gateway, worker = Service(log, "gateway", OLD, NEW), Service(log, "worker", Settings(), Settings())
    worker.may_go_on.set()

    async with in_background(gateway.reloads.serve(gateway)):
        await gateway.is_serving.wait()
        reloading = asyncio.create_task(reload_services(log, Actor(kind="host", id="operator"), "01"))
        await gateway.prepared.wait()
        await worker.reloads.catch_up()
        async with in_background(worker.reloads.serve(worker)):
            gateway.may_go_on.set()
            assert (await reloading).failures == ()
            await poll_until(worker.applied_so_far, bool)
            for service in (gateway, worker):
                await service.reloads.catch_up()

    assert [(each.applied, each.reads) for each in (gateway, worker)] == [([["new"]], 1)] * 2


async def test_a_service_does_not_read_its_config_again_for_a_reload_that_came_before_it(log):
    await LastReload(agreed_at=time.time() - 86_400).store(log.bus)
    tools = Service(log, "tools", OLD, NEW)
    tools.may_go_on.set()

    await tools.reloads.catch_up()

    assert (tools.reads, tools.applied) == (0, [])
