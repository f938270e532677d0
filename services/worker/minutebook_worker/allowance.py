"""The quota that one completion has reserved under a limit on tokens or cost."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from datetime import UTC, datetime

from minutebook_events.chat.reply import Reply
from minutebook_events.completion_run import CompletionRun
from minutebook_events.errors import Problem, Refusal
from minutebook_events.progress import CompletionClosed, Progress
from minutebook_events.quota.reservations import ReservationVerdict, longest_output, longest_prompt, worst_case
from minutebook_log.consumer.slots import Slots
from minutebook_log.jobs.job import Job
from minutebook_log.nats.bus import Bus
from minutebook_log.rpc import reservations
from minutebook_worker.engines.base import CompletionTask

_VERDICT_WAIT = 2.0


class QuotaAllowance:
    def __init__(self, bus: Bus, job: Job, reply: Reply, task: CompletionTask, context_length: int | None) -> None:
        completion = reply.completion(job.step_id)
        assert completion is not None
        self._bus, self._job, self._task = bus, job, task
        self._context_length = None if task.options.encoding else context_length  # It limits each input, not their sum.
        self._person, self._price, self._asked_at = reply.person, completion.price, datetime.now(UTC)
        self._prompt, self._output = longest_prompt(task.messages, task.options), longest_output(task.options)

    async def reserve(self, slots: Slots) -> None:
        """Reserves quota, and frees the worker's slot while it waits for the quota holder's other completions.

        Raises Refusal if they leave nothing.
        """
        if (verdict := await self._ask()) in ("wait", None):
            async with slots.released():
                while (verdict := await self._ask(_VERDICT_WAIT)) in ("wait", None):
                    pass
        if isinstance(verdict, Problem):
            raise Refusal.of(verdict)

    async def limit_output(self, batches: AsyncGenerator[Sequence[Progress]]) -> AsyncGenerator[Sequence[Progress]]:
        """Keeps the output within quota.

        An upstream that was sent no `max_tokens` may exceed the default while quota remains.
        """
        written = self._task.so_far.usage.output_tokens
        async with aclosing(batches):
            async for batch in batches:
                yield batch
                if self._task.options.max_tokens or (run := CompletionRun(batch)).closed:
                    continue
                written += run.usage.output_tokens
                if written > self._output and not await self._has_room_for(2 * written):
                    yield [CompletionClosed(at=datetime.now(UTC), reason="length")]
                    return

    async def _has_room_for(self, output: int) -> bool:
        self._output = output
        while (verdict := await self._ask()) is None:
            pass
        return verdict == "start"

    async def _ask(self, patience: float = 0) -> ReservationVerdict | None:
        question = reservations.ReservationRequest(
            chat_id=self._job.chat_id,
            reply_id=self._job.reply_id,
            completion_id=self._job.step_id,
            person=self._person,
            most=worst_case(self._prompt, self._output, self._context_length, self._price, self._asked_at),
            patience=patience,
        )
        return await reservations.request_reservation(self._bus, question)
