"""One go at a call or a check. A call is claimed before it acts; a check changes nothing, and needs no claim."""

import asyncio
from dataclasses import dataclass
from datetime import UTC, datetime

from minutebook_events.chat.commands import EndCheck
from minutebook_events.chat.reply import Call, Check
from minutebook_events.chat.state import Chat
from minutebook_events.envelope import Actor
from minutebook_events.tool_progress import OUTCOME_UNKNOWN, ToolClaimed
from minutebook_events.tool_run import ToolRun
from minutebook_log import Log
from minutebook_log.deltas import RunLog
from minutebook_log.endings import STOP, step_of
from minutebook_log.service import in_background, race
from minutebook_log.taking.appender import Appender
from minutebook_log.taking.peers import Peers
from minutebook_log.taking.ticket import Ticket
from minutebook_log.telemetry.steps import calling
from minutebook_tools.asides import Asides
from minutebook_tools.calls import Calls, Runnable, closing
from minutebook_tools.fairness import Fairness
from minutebook_tools.guardrails import Guardrails
from minutebook_tools.hooks import Hooks
from minutebook_tools.live import LiveCall

_LOOK_AGAIN = 1.0
_MOST_CLAIMS = 4  # A call that takes its process down each time must not be run for ever.


@dataclass(frozen=True)
class Bench:
    """What every attempt of one tools service shares."""

    actor: Actor
    log: Log
    peers: Peers
    calls: Calls
    guardrails: Guardrails
    asides: Asides
    hooks: Hooks
    fairness: Fairness


class Attempt:
    def __init__(self, bench: Bench, ticket: Ticket) -> None:
        self._bench, self._log, self._job = bench, bench.log, ticket.job
        self.ticket = ticket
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
            await self.ticket.done(self._log.bus)
        else:
            await self.ticket.put_back(self._log.bus, 0 if self._leaving else _LOOK_AGAIN)

    async def _in_turn(self) -> bool:
        fairness, owner = self._bench.fairness, self._job.owner
        if self._job.kind == "check":
            return await self._see_through()
        if not fairness.admits(owner):
            return False
        with fairness.counting(owner):
            return await self._see_through()

    async def _see_through(self) -> bool:
        """Whether the step is over."""
        job = self._job
        chat = (await self._log.chats.load(job.chat_id)).state
        if chat is None or (step := step_of(chat, job)) is None:
            return True
        if step.doomed:
            await self._log.endings.end(job, None, self._bench.actor)
            return True
        reply = chat.reply(job.reply_id)
        if call := reply.call(job.step_id):
            return await self._call(chat, call)
        check = next(check for check in reply.checks if check.id == job.step_id)
        return await race(self._check(chat, check), self._stopped.wait()) == 0

    async def _check(self, chat: Chat, check: Check) -> None:
        tripped = await self._bench.guardrails.check(self._job, chat, check)
        verdict = EndCheck(self._job.reply_id, check.id, datetime.now(UTC), *tripped or ())
        await self._log.endings.take(chat.id, self._bench.actor, verdict)

    async def _call(self, chat: Chat, call: Call) -> bool:
        run_log = await self._log.deltas.of(chat.id, call.id)
        await run_log.catch_up()
        if not run_log.is_closed:
            await self._take(chat, await self._bench.calls.runnable(chat.messages[self._job.reply_id], call), run_log)
        if run_log.is_closed:
            await self._log.endings.record(self._job, run_log.events, self._bench.actor)
        return run_log.is_closed

    async def _take(self, chat: Chat, runnable: Runnable, run_log: RunLog) -> None:
        me, step_id, claims = self._bench.actor.id, self._job.step_id, ToolRun(run_log.events).claims
        holder = claims[-1].worker if claims else me
        if holder != me and await self._bench.peers.may_hold(holder, step_id, hurry=runnable.repeatable):
            return
        if len(claims) >= (_MOST_CLAIMS if runnable.repeatable else 1):
            await run_log.append(closing("unknown", OUTCOME_UNKNOWN))
            await self._log.bus.tell(STOP, step_id.encode())  # For a holder that was only paused.
        elif not self._stopped.is_set():
            self._can_be_repeated = runnable.repeatable
            await run_log.append(ToolClaimed(worker=me, at=datetime.now(UTC)))
            with calling(self._job, run_log, runnable.name):
                await self._act(chat, runnable, Appender(run_log))

    async def _act(self, chat: Chat, runnable: Runnable, appender: Appender) -> None:
        outbox = self._bench.hooks.outbox(appender, chat)
        call = LiveCall(self._job, chat, outbox, self._log.files, self._bench.asides, self._bench.guardrails)
        async with in_background(self._do(runnable, call), outbox.run()):
            await appender.run()

    async def _do(self, runnable: Runnable, call: LiveCall) -> None:
        async def to_its_end() -> None:
            call.end(await self._bench.calls.do(runnable, call))

        try:
            if not self._stopped.is_set():
                await race(to_its_end(), self._stopped.wait())
        finally:
            call.end(None)
