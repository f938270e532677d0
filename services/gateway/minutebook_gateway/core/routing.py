"""Finds the first of a model and its fallbacks that has a worker, and room in its queue, and sends it the jobs."""

import time
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from typing import NamedTuple

from minutebook_events.chat.state import Chat
from minutebook_events.errors import Problem, Refusal
from minutebook_events.queueing import Lane
from minutebook_gateway.core.admission import QueueAdmission
from minutebook_gateway.core.affinity import preferred_worker
from minutebook_log import Log
from minutebook_log.jobs.step_coordinator import jobs_of
from minutebook_log.record.new_entry import NewEntry
from minutebook_settings import Settings

_LOOK_AT_FALLBACKS = 0.25


class Placement(NamedTuple):
    lanes: list[Lane]
    passed_over: list[Problem]
    has_idle_slot: bool


class ModelRouter:
    def __init__(self, log: Log, settings: Settings) -> None:
        self._log, self._worker_wait = log, settings.gateway.worker_wait
        self._admissions: dict[str, QueueAdmission] = {}
        self.reconfigure(settings)

    def reconfigure(self, settings: Settings) -> None:
        """A model that was removed keeps its queue, for the requests that are on their way to it."""
        for name, model in settings.models.items():
            self._admissions.setdefault(name, QueueAdmission(self._log, name, model.max_queue))
            self._admissions[name].max_queue = model.max_queue

    async def first_served(self, models: Sequence[str]) -> str:
        """Waits a while if none of them has a worker."""
        deadline = time.monotonic() + self._worker_wait
        while (served := next(filter(self._log.roster.workers, models), None)) is None:
            if (left := deadline - time.monotonic()) <= 0:
                raise no_worker(models[0])
            await self._log.roster.wait_for_worker(models[0], min(left, _LOOK_AT_FALLBACKS))
        return served

    async def place(
        self, held: AsyncExitStack, models: Sequence[str], owner: str, completion_ids: Sequence[str]
    ) -> Placement:
        """The places in the queue are kept until `held` is closed. Raises Refusal if no model has room."""
        passed_over: list[Problem] = []
        for model in models:
            if len(models) > 1 and not self._log.roster.workers(model):
                passed_over.append(no_worker(model).problem)
                continue
            try:
                lanes = await held.enter_async_context(self._admissions[model].reserve(owner, completion_ids))
                return Placement(lanes, passed_over, self._admissions[model].has_idle_slot)
            except Refusal as refusal:
                if refusal.problem.code != "queue_full":
                    raise
                passed_over.append(refusal.problem)
        raise Refusal.of(next((each for each in passed_over if each.code == "queue_full"), passed_over[0]))

    async def dispatch(
        self, chat: Chat, reply_ids: Sequence[str], placements: Sequence[Placement], entry: NewEntry | None
    ) -> None:
        """Offers each job of the replies that `entry` began to a worker, or queues it if it must wait its turn."""
        lanes = [(lane, placement.has_idle_slot) for placement in placements for lane in placement.lanes]
        with suppress(Refusal):  # Only a shortcut: the sweeper queues whatever the record says is waiting.
            for reply_id, (lane, has_idle_slot) in zip(reply_ids, lanes, strict=True):
                for job in jobs_of(chat, reply_id, preferred_worker(chat, reply_id)):
                    if job.model and has_idle_slot and entry:
                        await self._log.offers.offer(job, entry)
                    else:
                        await self._log.offers.queue(job, lane if job.model else "ready")


def no_worker(model: str) -> Refusal:
    return Refusal("no_worker", f"No worker is ready for the model {model!r}.", retry_after=5)
