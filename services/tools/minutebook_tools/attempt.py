"""One attempt at a call or a check. A call is claimed before it acts; a check changes nothing, and needs no claim."""

import asyncio
from dataclasses import dataclass
from datetime import UTC, datetime

from minutebook_events.chat.commands import EndCheck
from minutebook_events.chat.reply import CheckStep, ToolStep
from minutebook_events.chat.state import Chat
from minutebook_events.envelope import Actor
from minutebook_events.tool_progress import OUTCOME_UNKNOWN, ToolClaimed
from minutebook_events.tool_run import ToolRun
from minutebook_log import Log
from minutebook_log.consumer.appender import ProgressAppender
from minutebook_log.consumer.delivery import Delivery
from minutebook_log.consumer.peers import Peers
from minutebook_log.jobs.job_telemetry import trace_tool_call
from minutebook_log.jobs.step_coordinator import STOP, step_of
from minutebook_log.live.deltas import StepLog
from minutebook_runtime.concurrency import in_background, race
from minutebook_tools.asides import AsideRunner
from minutebook_tools.calls import CallExecutor, Runnable, closing_event
from minutebook_tools.fairness import FairShare
from minutebook_tools.guardrails import GuardrailRunner
from minutebook_tools.hooks import HookRunner
from minutebook_tools.live_call import LiveCall

_REDELIVERY_DELAY = 1.0
_MOST_CLAIMS = 4  # A call that takes its process down each time must not be run for ever.


@dataclass(frozen=True)
class ToolDependencies:
    """What every attempt of one tools service shares."""

    actor: Actor
    log: Log
    peers: Peers
    calls: CallExecutor
    guardrails: GuardrailRunner
    asides: AsideRunner
    hooks: HookRunner
    fairness: FairShare


class ToolAttempt:
    def __init__(self, dependencies: ToolDependencies, delivery: Delivery) -> None:
        self._dependencies, self._log, self._job = dependencies, dependencies.log, delivery.job
        self.delivery = delivery
        self._stopped = asyncio.Event()
        self._can_be_repeated = True
        self._leaving = False

    def stop(self) -> None:
        self._stopped.set()

    def hand_over(self, *, even_if_lost: bool = False) -> None:
        if even_if_lost or self._can_be_repeated:
            self._leaving = True
            self._stopped.set()

    async def run(self) -> None:
        if await self._in_turn():
            await self.delivery.ack(self._log.bus)
        else:
            await self.delivery.nak(self._log.bus, 0 if self._leaving else _REDELIVERY_DELAY)

    async def _in_turn(self) -> bool:
        fairness, owner = self._dependencies.fairness, self._job.owner
        if self._job.kind == "check":
            return await self._run_step()
        if not fairness.admits(owner):
            return False
        with fairness.counting(owner):
            return await self._run_step()

    async def _run_step(self) -> bool:
        """Runs the step, and returns whether it has ended."""
        job = self._job
        chat = (await self._log.chats.load(job.chat_id)).state
        if chat is None or (step := step_of(chat, job)) is None:
            return True
        if step.doomed:
            await self._log.step_coordinator.end(job, None, self._dependencies.actor)
            return True
        reply = chat.reply(job.reply_id)
        if call := reply.call(job.step_id):
            return await self._call(chat, call)
        check = next(check for check in reply.checks if check.id == job.step_id)
        return await race(self._check(chat, check), self._stopped.wait()) == 0

    async def _check(self, chat: Chat, check: CheckStep) -> None:
        tripped = await self._dependencies.guardrails.check(self._job, chat, check)
        verdict = EndCheck(self._job.reply_id, check.id, datetime.now(UTC), *tripped or ())
        await self._log.step_coordinator.execute(chat.id, self._dependencies.actor, verdict)

    async def _call(self, chat: Chat, call: ToolStep) -> bool:
        run_log = await self._log.deltas.of(chat.id, call.id)
        await run_log.catch_up()
        if not run_log.is_closed:
            await self._take(
                chat, await self._dependencies.calls.runnable(chat.messages[self._job.reply_id], call), run_log
            )
        if run_log.is_closed:
            await self._log.step_coordinator.record(self._job, run_log.events, self._dependencies.actor)
        return run_log.is_closed

    async def _take(self, chat: Chat, runnable: Runnable, run_log: StepLog) -> None:
        me, step_id, claims = self._dependencies.actor.id, self._job.step_id, ToolRun(run_log.events).claims
        holder = claims[-1].worker if claims else me
        if holder != me and await self._dependencies.peers.may_hold(holder, step_id, hurry=runnable.repeatable):
            return
        if len(claims) >= (_MOST_CLAIMS if runnable.repeatable else 1):
            await run_log.append(closing_event("unknown", OUTCOME_UNKNOWN))
            await self._log.bus.publish(STOP, step_id.encode())  # In case the previous claimant was only paused.
        elif not self._stopped.is_set():
            self._can_be_repeated = runnable.repeatable
            await run_log.append(ToolClaimed(worker=me, at=datetime.now(UTC)))
            with trace_tool_call(self._job, run_log, runnable.name):
                await self._act(chat, runnable, ProgressAppender(run_log))

    async def _act(self, chat: Chat, runnable: Runnable, appender: ProgressAppender) -> None:
        outbox = self._dependencies.hooks.outbox(appender, chat)
        call = LiveCall(
            self._job, chat, outbox, self._log.files, self._dependencies.asides, self._dependencies.guardrails
        )
        async with in_background(self._do(runnable, call), outbox.run()):
            await appender.run()

    async def _do(self, runnable: Runnable, call: LiveCall) -> None:
        async def to_its_end() -> None:
            call.end(await self._dependencies.calls.execute(runnable, call))

        try:
            if not self._stopped.is_set():
                await race(to_its_end(), self._stopped.wait())
        finally:
            call.end(None)
