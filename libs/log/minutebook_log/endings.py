"""Ends replies, in two steps: close the completion's subject, which one writer wins, then record the outcome.

Anyone may take either step for anyone else, so a death between them loses nothing.
"""

from contextlib import suppress
from datetime import UTC, datetime

from minutebook_events.chat.commands import CancelReply, ChatCommand, EndCompletion
from minutebook_events.chat.events import CancelReason
from minutebook_events.chat.state import Chat
from minutebook_events.envelope import Actor
from minutebook_events.errors import Problem
from minutebook_events.progress import CompletionClosed
from minutebook_events.run import Run
from minutebook_log.bus import Bus
from minutebook_log.deltas import Deltas
from minutebook_log.jobs import Job, Jobs
from minutebook_log.layout import ROOT
from minutebook_log.record import Subjects
from minutebook_log.stream import Conflict

STOP = f"{ROOT}.stop"
"""Tells whichever worker runs a completion to stop at once, so that it does not outrun the close."""


def closing(problem: Problem | None = None) -> CompletionClosed:
    """A failure, or without a problem, a cancellation."""
    return CompletionClosed(at=datetime.now(UTC), reason="error" if problem else "cancelled", problem=problem)


class Endings:
    def __init__(self, bus: Bus, chats: Subjects[Chat, ChatCommand], deltas: Deltas, jobs: Jobs) -> None:
        self._bus, self._chats, self._deltas, self._jobs = bus, chats, deltas, jobs

    async def cancel(self, chat_id: str, reply_id: str, actor: Actor, reason: CancelReason = "asked") -> None:
        """Returns once the reply has ended, by this cancel or otherwise."""
        chat = (await self._chats.execute(chat_id, actor, CancelReply(reply_id, reason))).state
        if chat and (job := job_of(chat, reply_id)):
            await self.end(job, closing(), actor)

    async def end(self, job: Job, closed: CompletionClosed, actor: Actor) -> None:
        """Ends a completion from outside its worker. An earlier close stands."""
        log = await self._deltas.of(job.chat_id, job.completion_id)
        await self._bus.tell(STOP, job.completion_id.encode())
        while not (await log.catch_up()).closed:
            with suppress(Conflict):
                await log.append(closed)
                break
        await self.record(job, log.run, actor)
        await self._jobs.remove(job)

    async def record(self, job: Job, run: Run, actor: Actor) -> None:
        """Records the outcome with the reply's next step, and queues that step if it is another completion."""
        chat = (
            await self._chats.execute(job.chat_id, actor, EndCompletion(job.reply_id, job.completion_id, run))
        ).state
        if chat and (next_job := job_of(chat, job.reply_id)):
            await self._jobs.publish(next_job, "ready")


def job_of(chat: Chat, reply_id: str, prefer: str | None = None) -> Job | None:
    """The job for the reply's running completion, if it has one."""
    if (completion := chat.reply(reply_id).running) is None:
        return None
    return Job(
        model=completion.model,
        owner=chat.owner,
        chat_id=chat.id,
        reply_id=reply_id,
        completion_id=completion.id,
        prefer=prefer,
    )
