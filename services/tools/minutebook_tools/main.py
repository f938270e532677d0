"""Wires the tools service up, and runs it."""

import logging
import math
from collections.abc import Callable
from functools import partial

from minutebook_events.envelope import Actor
from minutebook_log import Log
from minutebook_log.service import Shutdown, in_background, race, repeat
from minutebook_log.taking.taker import Taker
from minutebook_settings import Settings
from minutebook_tools.asides import Asides
from minutebook_tools.attempt import Attempt, Bench
from minutebook_tools.calls import Calls
from minutebook_tools.fairness import Fairness
from minutebook_tools.guardrails import Guardrails
from minutebook_tools.hooks import Hooks
from minutebook_tools.kits import open_kits
from minutebook_tools.plugins import Plugins
from minutebook_tools.toolbox import Toolbox

logger = logging.getLogger(__name__)

_LOOK_FOR_CHANGES = 1.0


async def serve(settings: Settings, on_lingering: Callable[[], None] = lambda: None) -> None:
    """`on_lingering` is called if, told to stop, it must first finish some calls."""
    await Shutdown.run(partial(_serve, settings, on_lingering))


async def _serve(settings: Settings, on_lingering: Callable[[], None], shutdown: Shutdown) -> None:
    async with Log.open(settings.nats, patience=math.inf) as log:
        await log.prepare()
        taker = Taker(log, None, lambda ticket: Attempt(bench, ticket))
        async with taker.present(), Plugins.open(settings) as plugins, open_kits(settings, log) as kits:
            toolbox = Toolbox(kits, plugins, settings.tools, log.catalog)
            bench: Bench = _bench(settings, log, taker, toolbox, plugins)
            await toolbox.check()
            await toolbox.publish()
            log.bus.broker.include_router(taker.router)
            await log.bus.broker.start()
            async with bench.hooks.serving(), in_background(_keep_the_catalog(log, toolbox, shutdown)):
                await taker.open(settings.tool_limits.slots)
                logger.info("Serving tools, with %d from plug-ins.", len(plugins.kits))
                await taker.serve(shutdown, settings.worker.drain_timeout, on_lingering)


async def _keep_the_catalog(log: Log, toolbox: Toolbox, shutdown: Shutdown) -> None:
    """Not while it drains, since its successor may have another config."""
    async with log.catalog.refreshing(partial(toolbox.publish, even_if_unchanged=True)):
        await race(shutdown.asked(), repeat(toolbox.publish, _LOOK_FOR_CHANGES))


def _bench(settings: Settings, log: Log, taker: Taker, toolbox: Toolbox, plugins: Plugins) -> Bench:
    actor = Actor(kind="service", id=taker.id)
    asides = Asides(log, settings.models, actor)
    calls, fairness = Calls(toolbox, plugins, settings.tool_limits), Fairness(settings.tool_limits.slots)
    guardrails = Guardrails(settings, plugins, asides, log)
    return Bench(actor, log, taker.peers, calls, guardrails, asides, Hooks(log, plugins), fairness)
