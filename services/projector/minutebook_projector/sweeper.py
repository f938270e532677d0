"""Finds active replies that nobody is looking after, because a process died between two steps."""

import time
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from minutebook_events.envelope import Actor
from minutebook_events.errors import Problem
from minutebook_log import Log
from minutebook_log.endings import closing
from minutebook_log.jobs import Job
from minutebook_views.queries import Views
from minutebook_views.tables import ActiveReply

_SWEEPER = Actor(kind="service", id="sweeper")
_GATEWAYS_TURN = timedelta(seconds=1)


class Sweeper:
    def __init__(self, log: Log, views: Views, orphan_timeout: float) -> None:
        self._log, self._views, self._orphan_timeout = log, views, orphan_timeout
        self._unserved_since: dict[str, float] = {}

    async def sweep(self) -> None:
        by_model: dict[str, list[ActiveReply]] = defaultdict(list)
        for reply in await self._views.active_replies(None, as_of=await self._log.record.stream.last_sequence()):
            by_model[reply.model].append(reply)
        now = time.monotonic()
        unserved = (model for model in by_model if not self._log.roster.workers(model, ready=False))
        self._unserved_since = {model: self._unserved_since.get(model, now) for model in unserved}
        for model, replies in by_model.items():
            await self._sweep_model(model, replies)

    async def _sweep_model(self, model: str, replies: Sequence[ActiveReply]) -> None:
        queued = await self._log.jobs.seats(model)
        for reply in replies:
            job = Job.model_validate(reply, from_attributes=True)
            if reply.cancel_requested:
                await self._log.endings.end(job, closing(), _SWEEPER)
            elif self._is_orphaned(model):
                problem = Problem(code="no_worker", message=f"No worker is left for the model {model!r}.")
                await self._log.endings.end(job, closing(problem), _SWEEPER)
            elif job.completion_id not in queued and datetime.now(UTC) - reply.started_at > _GATEWAYS_TURN:
                await self._log.jobs.publish(job, "ready")

    def _is_orphaned(self, model: str) -> bool:
        """Silence while NATS was away says nothing about the workers."""
        since = self._unserved_since.get(model)
        return since is not None and min(time.monotonic() - since, self._log.bus.steady_for) > self._orphan_timeout
