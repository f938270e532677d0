"""One worker's go at one completion: check, claim, generate, close, record."""

import asyncio
import logging
from contextlib import AsyncExitStack, aclosing
from dataclasses import dataclass
from datetime import UTC, datetime

from minutebook_events.chat.prompt import prompt
from minutebook_events.chat.state import Chat
from minutebook_events.envelope import Actor
from minutebook_events.errors import Problem, Refusal
from minutebook_events.options import Options
from minutebook_events.progress import CompletionClaimed, CompletionClosed, CompletionReleased, Progress
from minutebook_events.run import DEATHS_BEFORE_FAILING, DEATHS_BEFORE_RUNNING_ALONE, Run
from minutebook_formats.upstream.request import is_watched
from minutebook_log import Log
from minutebook_log.attachments import Attachments
from minutebook_log.deltas import RunLog
from minutebook_log.endings import closing, step_of
from minutebook_log.service import aside_if_large, race, stop, unless, without_content
from minutebook_log.stream import Conflict
from minutebook_log.taking.appender import Appender
from minutebook_log.taking.peers import Peers
from minutebook_log.taking.slots import Slots
from minutebook_log.taking.ticket import Ticket
from minutebook_log.telemetry.steps import generating
from minutebook_worker.allowance import Allowance
from minutebook_worker.engines.base import Engine, EngineDied, Task
from minutebook_worker.engines.marks import Marks
from minutebook_worker.truncation import generate_truncated

logger = logging.getLogger(__name__)

_LOOK_AGAIN = 1.0
_BYTES_PER_MESSAGE = 100
_CRASHED = Problem(
    code="worker_crashed",
    message=f"{DEATHS_BEFORE_FAILING} workers in a row died on this request, the last with nothing else to run.",
)
_INTERRUPTED = Problem(
    code="interrupted", message="The worker was lost, and this model cannot go on from part of a reply."
)
_BUG = Problem(code="internal_error", message="The worker failed on this request. Its log has the details.")


@dataclass
class Bench:
    """What every attempt of one worker shares."""

    id: str
    log: Log
    engine: Engine
    slots: Slots
    peers: Peers
    context_length: int | None = None


class Attempt:
    def __init__(self, bench: Bench, ticket: Ticket) -> None:
        self._bench, self._bus, self._job = bench, bench.log.bus, ticket.job
        self.ticket = ticket
        self._options = Options()
        self._output: list[Progress] = []
        self._allowance: Allowance | None = None
        self._stopped = asyncio.Event()
        self._leaving = self._has_claimed = False

    def stop(self) -> None:
        self._stopped.set()

    def hand_over(self, *, even_if_lost: bool = False) -> None:
        if even_if_lost or self._bench.engine.can_resume(Run(self._output), self._options):
            self._leaving = True
            self._stopped.set()

    async def run(self) -> None:
        """A job that is delivered for the first time has seldom been touched, and its claim will show if it has."""
        if self.ticket.is_first_delivery:
            try:
                return await self._run(is_untouched=True)
            except Conflict:
                if self._has_claimed:
                    raise
        return await self._run(is_untouched=False)

    async def _run(self, *, is_untouched: bool) -> None:
        log, job = self._bench.log, self._job
        chat = (await log.chats.load_unseen(job.chat_id)).state
        if chat is None or (step := step_of(chat, job)) is None:
            return await self.ticket.done(self._bus)
        run_log = await log.deltas.of(job.chat_id, job.step_id)
        run = run_log.run if is_untouched else await run_log.catch_up()
        if not (run.closed or step.doomed) and chat.reply(job.reply_id).given_calls(job.step_id):
            await run_log.append(CompletionClosed(at=datetime.now(UTC), reason="tool_calls"))
        elif not run.closed:
            await (run_log.append(closing()) if step.doomed else self._take(run_log, chat, await self._task(chat, run)))
        if not run_log.run.closed:
            return await self.ticket.put_back(self._bus, 0 if self._leaving else _LOOK_AGAIN)
        await log.endings.record(job, run_log.events, Actor(kind="service", id=self._bench.id))
        return await self.ticket.done(self._bus)

    async def _task(self, chat: Chat, so_far: Run) -> Task:
        log, reply_id = self._bench.log, self._job.reply_id
        completion = chat.reply(reply_id).completion(self._job.step_id)
        assert completion is not None
        if chat.edited_in > completion.revision:
            chat = await log.chats.as_of(chat.id, completion.revision) or chat
        size = len(chat.messages) * _BYTES_PER_MESSAGE
        messages, options = await aside_if_large(size, prompt, chat, reply_id, completion, self._bench.context_length)
        messages = await Attachments(log.files, chat.id, self._bench.engine.reads).put_into(messages)
        return Task(
            completion.id, chat.owner, messages, options, completion.seed, so_far, is_watched(completion.purpose)
        )

    async def _take(self, run_log: RunLog, chat: Chat, task: Task) -> None:
        holder, resumable = task.so_far.holder, self._bench.engine.can_resume(task.so_far, task.options)
        # There is no hurry to declare a holder lost when all that we could do is to fail its reply.
        if holder and holder != self._bench.id and await self._bench.peers.may_hold(holder, task.id, hurry=resumable):
            return
        if task.so_far.deaths >= DEATHS_BEFORE_FAILING:
            await run_log.append(closing(_CRASHED))
        elif not resumable:
            await run_log.append(closing(_INTERRUPTED))
        elif problem := await self._reserve(chat, task):
            await run_log.append(closing(problem))
        else:
            await self._claim_and_generate(run_log, task)

    async def _reserve(self, chat: Chat, task: Task) -> Problem | None:
        if not (reply := chat.reply(self._job.reply_id)).agenda.is_metered:
            return None
        self._allowance = Allowance(self._bus, self._job, reply, task, self._bench.context_length)
        try:
            await unless(self._stopped.wait, self._allowance.reserve(self._bench.slots))
        except Refusal as refusal:
            return refusal.problem
        return None

    async def _claim_and_generate(self, run_log: RunLog, task: Task) -> None:
        async with AsyncExitStack() as stack:
            if task.so_far.deaths >= DEATHS_BEFORE_RUNNING_ALONE:
                await race(stack.enter_async_context(self._bench.slots.alone()), self._stopped.wait())
            if not self._stopped.is_set():
                await run_log.append(CompletionClaimed(worker=self._bench.id, at=datetime.now(UTC)))
                self._has_claimed = True
                stack.enter_context(generating(self._job, run_log, task.so_far, task.options, self._bench.slots.taken))
                self._options, self._output = task.options, list(run_log.events)
                await self._generate(Appender(run_log, lambda: self._bench.slots.taken), task)

    async def _generate(self, appender: Appender, task: Task) -> None:
        feeding = asyncio.create_task(self._feed(appender, task))
        try:
            await appender.run()
        finally:
            await stop(feeding)

    async def _feed(self, appender: Appender, task: Task) -> None:
        try:
            await unless(self._stopped.wait, self._pump(appender, task))
            ending: Progress | None = CompletionReleased() if self._leaving else None
        except Refusal as refusal:
            ending = closing(refusal.problem)
        except EngineDied:
            ending = None
        except Exception as error:
            logger.error("Failed on %s: %s", task.id, without_content(error))
            ending = closing(_BUG)
        if ending and not Run(self._output).closed:
            appender.add([ending])
        appender.end()

    async def _pump(self, appender: Appender, task: Task) -> None:
        engine, context_length = self._bench.engine, self._bench.context_length
        batches = generate_truncated(engine, task, context_length) if task.options.truncate else engine.generate(task)
        batches = self._allowance.kept_to(batches) if self._allowance else batches
        marks = Marks(self._bench.log, self._job.chat_id, task)
        async with aclosing(batches):
            async for unmarked in batches:
                batch = await marks.on(unmarked)
                if self._stopped.is_set():
                    return
                self._output += batch
                appender.add(batch)
