"""Serves one model: starts its engine, and takes the model's jobs for as long as the engine lives."""

import logging
from collections.abc import Callable
from typing import NoReturn

from minutebook_log import Log, counting
from minutebook_log.service import Shutdown, in_background
from minutebook_log.taking.taker import Taker
from minutebook_worker.attempt import Attempt, Bench
from minutebook_worker.engines.base import Engine, EngineDied

logger = logging.getLogger(__name__)


class Worker:
    def __init__(self, log: Log, model: str, engine: Engine, drain_timeout: float) -> None:
        self._log, self._model, self._drain_timeout = log, model, drain_timeout
        self._taker: Taker = Taker(log, model, lambda ticket: Attempt(self._bench, ticket))
        self._bench = Bench(self._taker.id, log, engine, self._taker.slots, self._taker.peers)
        self.router = self._taker.router

    async def run(self, shutdown: Shutdown, on_lingering: Callable[[], None]) -> None:
        engine = self._bench.engine
        self._log.erasures.on(lambda finished: engine.forget(finished.owners))
        async with self._taker.present():
            try:
                capacity = await engine.start()
                self._bench.context_length = capacity.context_length
                await self._taker.open(**vars(capacity))
                logger.info("Serving %s on %s, with %d slots.", self._model, capacity.device, capacity.slots)
                async with (
                    in_background(self._watch_engine()),
                    counting.answering(self._log.bus, self._model, engine),
                ):
                    await self._taker.serve(shutdown, self._drain_timeout, on_lingering)
            finally:
                await self._taker.drop_all()
                await engine.stop()

    async def _watch_engine(self) -> NoReturn:
        reason = await self._bench.engine.wait_until_dead()
        await self._taker.drop_all()
        raise EngineDied(f"The engine of {self._model} died: {reason}")
