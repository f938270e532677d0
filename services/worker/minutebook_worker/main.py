"""Wires the workers of one process up, and runs them."""

import asyncio
import logging
import math
from collections.abc import Callable, Sequence
from functools import partial

from minutebook_log import Log
from minutebook_runtime.concurrency import cancel_tasks
from minutebook_runtime.shutdown import Shutdown
from minutebook_runtime.telemetry.metrics import ENGINE_BATCH
from minutebook_settings import ConfigError, LocalModel, Model, Models, Settings
from minutebook_worker.engines.base import CompletionEngine, EngineDied
from minutebook_worker.worker import Worker

logger = logging.getLogger(__name__)


async def serve(
    settings: Settings,
    names: Sequence[str] = (),
    device: str | None = None,
    on_draining: Callable[[], None] = lambda: None,
) -> None:
    """Serves the named models, or all. `on_draining` is called if, told to stop, it must first finish some replies."""
    try:
        await Shutdown.run(partial(_serve, settings, names, device, on_draining))
    except EngineDied as error:
        raise SystemExit(str(error)) from None


async def _serve(
    settings: Settings, names: Sequence[str], device: str | None, on_draining: Callable[[], None], shutdown: Shutdown
) -> None:
    async with Log.open(settings.nats, patience=math.inf) as log:
        await log.prepare()
        models = _chosen(settings.models or await _published_models(log), names)
        workers = [
            Worker(log, name, _engine(name, model, device), settings.worker.drain_timeout)
            for name, model in models.items()
        ]
        tasks = [asyncio.create_task(worker.run(shutdown, on_draining)) for worker in workers]
        try:
            await asyncio.gather(*map(asyncio.shield, tasks))
        finally:
            await cancel_tasks(*tasks)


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


def _engine(name: str, model: Model, device: str | None) -> CompletionEngine:
    # Each engine's libraries are loaded only by the workers that use it.
    if isinstance(model, LocalModel) and model.task != "chat":
        from minutebook_worker.engines.local.encoder import LocalEncoder

        return LocalEncoder(name, model.model_copy(update={"device": device or model.device}))
    if isinstance(model, LocalModel):
        from minutebook_worker.engines.local import LocalEngine

        return LocalEngine(
            model.model_copy(update={"device": device or model.device}), ENGINE_BATCH.labels(name).observe
        )
    from minutebook_worker.engines.upstream import UpstreamEngine

    return UpstreamEngine(name, model)
