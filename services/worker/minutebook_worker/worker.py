"""Serves one model: fetches jobs while it has room, keeps them alive, and hands them over when it must go."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NoReturn

from minutebook_log import Log, counting
from minutebook_log.jobs import ACK_WAIT, Job
from minutebook_log.presence import Presence
from minutebook_log.pull import Puller, PullFailed
from minutebook_log.roster import new_presence
from minutebook_log.service import Shutdown, in_background, race, repeat, stop, without_content
from minutebook_worker import peers
from minutebook_worker.attempt import Attempt, Bench
from minutebook_worker.engines.base import Engine, EngineDied
from minutebook_worker.slots import Slots
from minutebook_worker.ticket import Ticket

logger = logging.getLogger(__name__)

_FETCH = 4  # Few enough that a burst is shared out among the workers.
_HANDOVER = 0.5
_LAST_WORDS = 2.0


class Worker:
    def __init__(self, log: Log, model: str, engine: Engine, drain_timeout: float) -> None:
        self._log, self._model, self._drain_timeout = log, model, drain_timeout
        self._presence = new_presence("worker").model_copy(update={"model": model})
        self._bench = Bench(self._presence.id, log, engine, Slots(), peers.Peers(log))
        self._attempts: dict[str, Attempt] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._one_ended = asyncio.Event()
        self.router = peers.answers(self._bench.id, holds=self._holds, accept=self._accept, stop=self._stop)

    async def run(self, shutdown: Shutdown, on_lingering: Callable[[], None]) -> None:
        engine = self._bench.engine
        async with self._log.roster.announcing(self._describe):
            try:
                capacity = await engine.start()
                self._bench.slots.size, self._bench.context_length = capacity.slots, capacity.context_length
                await self._log.jobs.prepare(self._model)
                await self._become(state="ready", **vars(capacity))
                logger.info("Serving %s on %s, with %d slots.", self._model, capacity.device, capacity.slots)
                async with (
                    in_background(repeat(self._heartbeat, ACK_WAIT / 3), self._watch_engine()),
                    counting.answering(self._log.bus, self._model, engine.count_tokens),
                ):
                    await self._serve(shutdown, on_lingering)
            finally:
                await stop(*self._tasks)
                await engine.stop()

    async def _serve(self, shutdown: Shutdown, on_lingering: Callable[[], None]) -> None:
        try:
            mending = repeat(partial(self._log.jobs.mend, self._model), 1)
            await race(shutdown.asked(), self._fetch(), repeat(self._promote, 0.5, self._one_ended), mending)
            self._bench.slots.size = 0
            await self._become(state="draining")
            await self._hand_over(min(_HANDOVER, self._drain_timeout), even_if_lost=False)
            if self._attempts:
                on_lingering()
                await self._hand_over(self._drain_timeout, even_if_lost=False)
        finally:
            await self._hand_over(_LAST_WORDS, even_if_lost=True)

    async def _hand_over(self, wait: float, *, even_if_lost: bool) -> None:
        for attempt in self._attempts.values():
            attempt.hand_over(even_if_lost=even_if_lost)
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=wait)

    async def _watch_engine(self) -> NoReturn:
        reason = await self._bench.engine.wait_until_dead()
        await stop(*self._tasks)  # No handover: this is a death, and counts against what was running.
        raise EngineDied(f"The engine of {self._model} died: {reason}")

    async def _fetch(self) -> NoReturn:
        async with self._log.jobs.puller(self._model) as puller:
            while True:
                await self._bench.slots.wait_for_room()
                for ticket in await self._pull(puller):
                    if not (await self._passed_on(ticket) or self._accept(ticket)):
                        await ticket.put_back(self._log.bus)

    async def _pull(self, puller: Puller) -> list[Ticket]:
        try:
            messages = await puller.available(min(self._bench.slots.free, _FETCH)) or await puller.next()
        except PullFailed:
            await asyncio.sleep(0.1)
            await self._log.jobs.prepare(self._model)
            return []
        return [Ticket(job=Job.model_validate_json(message.data), answer_to=message.reply) for message in messages]

    async def _passed_on(self, ticket: Ticket) -> bool:
        is_ours = ticket.job.prefer == self._bench.id or self._holds(ticket.job.step_id)
        return not is_ours and await self._bench.peers.pass_to_preferred(ticket)

    def _accept(self, ticket: Ticket) -> bool:
        if attempt := self._attempts.get(ticket.job.step_id):
            attempt.ticket = ticket
            return True
        if not self._bench.slots.take():
            return False
        attempt = self._attempts[ticket.job.step_id] = Attempt(self._bench, ticket)
        task = asyncio.create_task(self._work(attempt))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return True

    async def _work(self, attempt: Attempt) -> None:
        completion_id = attempt.ticket.job.step_id
        try:
            await attempt.run()
        except Exception as error:
            logger.error("Dropped %s: %s", completion_id, without_content(error))
        finally:
            del self._attempts[completion_id]
            self._bench.slots.give_back()
            self._one_ended.set()

    def _holds(self, completion_id: str) -> bool:
        return completion_id in self._attempts

    def _stop(self, completion_id: str) -> None:
        with suppress(KeyError):
            self._attempts[completion_id].stop()

    async def _heartbeat(self) -> None:
        for attempt in list(self._attempts.values()):
            await attempt.ticket.working(self._log.bus)

    async def _promote(self) -> None:
        await self._log.jobs.promote(self._model, max(self._log.roster.slots(self._model), self._bench.slots.size))

    async def _become(self, **changes: object) -> None:
        self._presence = self._presence.model_copy(update=changes)
        await self._log.roster.announce(self._describe())

    def _describe(self) -> Presence:
        return self._presence.model_copy(update={"running": len(self._attempts)})
