"""Serves one model: starts its engine, and takes the model's jobs for as long as the engine lives."""

import logging
from collections.abc import Callable
from typing import NoReturn

from minutebook_log import Log
from minutebook_log.consumer.job_consumer import JobConsumer
from minutebook_log.rpc import prompts
from minutebook_runtime.concurrency import in_background
from minutebook_runtime.shutdown import Shutdown
from minutebook_worker.attempt import CompletionAttempt, WorkerDependencies
from minutebook_worker.engines.base import CompletionEngine, EngineDied

logger = logging.getLogger(__name__)


class Worker:
    def __init__(self, log: Log, model: str, engine: CompletionEngine, drain_timeout: float) -> None:
        self._log, self._model, self._drain_timeout = log, model, drain_timeout
        self._consumer: JobConsumer = JobConsumer(
            log, model, lambda delivery: CompletionAttempt(self._dependencies, delivery)
        )
        self._dependencies = WorkerDependencies(
            self._consumer.id, log, engine, self._consumer.slots, self._consumer.peers
        )

    async def run(self, shutdown: Shutdown, on_draining: Callable[[], None]) -> None:
        engine = self._dependencies.engine
        self._log.erasures.on(lambda finished: engine.forget(finished.owners))
        async with self._consumer.present():
            try:
                capacity = await engine.start()
                self._dependencies.context_length = capacity.context_length
                await self._consumer.open(**vars(capacity))
                logger.info("Serving %s on %s, with %d slots.", self._model, capacity.device, capacity.slots)
                async with (
                    in_background(self._watch_engine()),
                    prompts.serve_prompts(self._log.bus, self._model, engine),
                ):
                    await self._consumer.serve(shutdown, self._drain_timeout, on_draining)
            finally:
                await self._consumer.drop_all()
                await engine.stop()

    async def _watch_engine(self) -> NoReturn:
        reason = await self._dependencies.engine.wait_until_dead()
        await self._consumer.drop_all()
        raise EngineDied(f"The engine of {self._model} died: {reason}")
