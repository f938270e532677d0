"""Wires the tools service up, and runs it."""

import logging
import math
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial

from minutebook_events.envelope import Actor
from minutebook_log import Log
from minutebook_log.consumer.job_consumer import JobConsumer
from minutebook_log.reload.participant import Apply, ReadSettings, ReloadParticipant
from minutebook_log.rpc.extraction import serve_extraction
from minutebook_runtime.concurrency import in_background, race, repeat
from minutebook_runtime.shutdown import Shutdown
from minutebook_settings import Models, Settings
from minutebook_tools.asides import AsideRunner
from minutebook_tools.attempt import ToolAttempt, ToolDependencies
from minutebook_tools.calls import CallExecutor
from minutebook_tools.extraction import ExtractionRunner
from minutebook_tools.fairness import FairShare
from minutebook_tools.guardrails import GuardrailRunner
from minutebook_tools.hooks import HookRunner
from minutebook_tools.plugins import Plugins
from minutebook_tools.registry import ToolRegistry
from minutebook_tools.toolkits import open_toolkits

logger = logging.getLogger(__name__)

_PUBLISH_INTERVAL = 1.0


async def serve(
    settings: Settings, read_settings: ReadSettings, on_draining: Callable[[], None] = lambda: None
) -> None:
    """Runs the service. `on_draining` is called if it is told to stop while calls are still running."""
    await Shutdown.run(partial(_serve, settings, read_settings, on_draining))


async def _serve(
    settings: Settings, read_settings: ReadSettings, on_draining: Callable[[], None], shutdown: Shutdown
) -> None:
    async with Log.open(settings.nats, max_wait=math.inf) as log:
        await log.prepare()
        consumer = JobConsumer(log, None, lambda delivery: ToolAttempt(dependencies, delivery))
        async with consumer.present(), Plugins.open(settings) as plugins, open_toolkits(settings, log) as toolkits:
            registry = ToolRegistry(toolkits, plugins, settings.tools, log.catalog)
            dependencies: ToolDependencies = _dependencies(settings, log, consumer, registry, plugins)
            await registry.check()
            await registry.publish()
            prepare = partial(_prepare_reload, dependencies)
            reloads = ReloadParticipant(log, "tools", settings, read_settings, prepare)
            await reloads.catch_up()
            async with (
                dependencies.hooks.serving(),
                serve_extraction(log.bus, ExtractionRunner(settings.attachments).extract),
                in_background(_keep_catalog_current(log, registry, shutdown), reloads.serve(shutdown)),
            ):
                await consumer.open(settings.tool_limits.slots)
                logger.info("Serving tools, with %d from plug-ins.", len(plugins.toolkits))
                await consumer.serve(shutdown, settings.worker.drain_timeout, on_draining)


async def _keep_catalog_current(log: Log, registry: ToolRegistry, shutdown: Shutdown) -> None:
    """Republishes the catalog, except while the service drains, since its successor may have another config."""
    async with log.catalog.refreshing(partial(registry.publish, even_if_unchanged=True)):
        await race(shutdown.requested(), repeat(registry.publish, _PUBLISH_INTERVAL))


@asynccontextmanager
async def _prepare_reload(dependencies: ToolDependencies, settings: Settings, _: Models) -> AsyncIterator[Apply]:
    async def apply() -> None:
        await dependencies.asides.reconfigure(settings.models)
        dependencies.guardrails.adopt(guardrails)

    guardrails = dependencies.guardrails.compile(settings)
    yield apply


def _dependencies(
    settings: Settings, log: Log, consumer: JobConsumer, registry: ToolRegistry, plugins: Plugins
) -> ToolDependencies:
    actor = Actor(kind="service", id=consumer.id)
    asides = AsideRunner(log, settings.models, actor)
    calls, fairness = CallExecutor(registry, plugins, settings.tool_limits), FairShare(settings.tool_limits.slots)
    guardrails = GuardrailRunner(settings, plugins, asides, log)
    return ToolDependencies(actor, log, consumer.peers, calls, guardrails, asides, HookRunner(log, plugins), fairness)
