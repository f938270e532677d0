"""Lets a running tool or check put a question to a model. It is a completion in the log like any other."""

import asyncio
import secrets
from collections.abc import AsyncGenerator
from contextlib import aclosing

from minutebook_events.chat.commands import RequestAside
from minutebook_events.envelope import Actor
from minutebook_events.options import Options
from minutebook_events.progress import CompletionClosed, Progress, TextDelta
from minutebook_formats.upstream.catalog import price_of
from minutebook_log import Log
from minutebook_log.jobs.job import Job
from minutebook_log.live.deltas import StepLog
from minutebook_runtime.concurrency import wait_for_event
from minutebook_settings import Models, find_model
from minutebook_tools.base import ToolError

_QUIET = 1.0


class AsideRunner:
    def __init__(self, log: Log, models: Models, actor: Actor) -> None:
        self._log, self._models, self._actor = log, models, actor
        self._former: Models = {}

    async def reconfigure(self, models: Models) -> None:
        self._former |= self._models or await self._log.published_models()
        self._models = models

    async def ask(self, job: Job, model: str | None, question: str, options: Options) -> AsyncGenerator[str]:
        """Yields the answer's text as it arrives. Raises ToolError if the model fails."""
        completion_id = await self._request(job, model, question, options)
        async with aclosing(_follow(await self._log.deltas.of(job.chat_id, completion_id))) as events:
            async for event in events:
                if isinstance(event, TextDelta):
                    yield event.text
                elif isinstance(event, CompletionClosed):
                    if event.reason in ("error", "cancelled"):
                        raise ToolError(event.problem.message if event.problem else "The model was stopped.")
                    return

    async def _request(self, job: Job, asked: str | None, question: str, options: Options) -> str:
        models = self._models or await self._log.published_models()
        if asked and asked not in models and asked in self._former and self._log.roster.workers(asked):
            models = self._former  # A reload has removed it, and it is finishing its replies.
        if (model := find_model(models, asked)) is None or models[model].task != "chat":
            raise ToolError(f"There is no chat model {asked!r}." if asked else "There is no chat model.")
        completion_id = f"cmpl_{secrets.token_hex(12)}"
        price, seed = price_of(model, models[model], options), secrets.randbits(48)
        request = RequestAside(job.reply_id, job.step_id, completion_id, model, question, options, seed, price)
        await self._log.step_coordinator.execute(job.chat_id, self._actor, request)
        return completion_id


async def _follow(run_log: StepLog) -> AsyncGenerator[Progress]:
    wake = asyncio.Event()
    tail = run_log.tail(wake)
    try:
        while True:
            for stored in (batch := await tail.take()):
                for event in run_log.decode(stored):
                    yield event
            if not batch and not await wait_for_event(wake, _QUIET):
                tail.suspect_gap()
    finally:
        await tail.close()
