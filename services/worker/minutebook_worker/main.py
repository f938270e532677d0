"""Wires the workers of one process up, and runs them."""

import asyncio
import logging
import math
from collections.abc import Callable, Sequence
from functools import partial

from minutebook_log import Log
from minutebook_log.reload.participant import ReadSettings, ReloadParticipant
from minutebook_runtime.concurrency import in_background
from minutebook_runtime.shutdown import Shutdown
from minutebook_settings import ConfigError, Models, Settings
from minutebook_worker.engines.base import EngineDied
from minutebook_worker.pool import WorkerPool

logger = logging.getLogger(__name__)


async def serve(
    settings: Settings,
    read_settings: ReadSettings,
    names: Sequence[str] = (),
    device: str | None = None,
    on_draining: Callable[[], None] = lambda: None,
) -> None:
    """Serves the named models, or all. `on_draining` is called if, told to stop, it must first finish some replies."""
    try:
        await Shutdown.run(partial(_serve, settings, read_settings, names, device, on_draining))
    except EngineDied as error:
        raise SystemExit(str(error)) from None


async def _serve(
    settings: Settings,
    read_settings: ReadSettings,
    names: Sequence[str],
    device: str | None,
    on_draining: Callable[[], None],
    shutdown: Shutdown,
) -> None:
    async with Log.open(settings.nats, max_wait=math.inf) as log:
        await log.prepare()
        pool = WorkerPool(log, device, settings.worker.drain_timeout, shutdown, on_draining)
        pool.start(_chosen(settings.models or await _published_models(log), names), names)

        async def take_reloads() -> None:
            await pool.wait_until_ready()
            await ReloadParticipant(log, "worker", settings, read_settings, pool.prepare).serve(shutdown)

        async with in_background(take_reloads()):
            await pool.wait_until_ended()


async def _published_models(log: Log) -> Models:
    if not await log.published_models():
        logger.info("No models are configured here. Waiting for a gateway to name some.")
    while not (models := await log.published_models()):  # noqa: ASYNC110
        await asyncio.sleep(0.5)
    return models


def _chosen(models: Models, names: Sequence[str]) -> Models:
    for name in names:
        if name not in models:
            raise ConfigError(f"There is no model {name!r}. The models are {', '.join(models)}.")
    return {name: models[name] for name in names or models}
