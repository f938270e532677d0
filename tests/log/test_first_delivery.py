"""A job that is queued again, or whose consumer is made anew, looks new whatever has happened to its step."""

from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from minutebook_events.parts import text_of
from minutebook_events.progress import CompletionClaimed, CompletionClosed, CompletionReleased, TextDelta
from minutebook_log.consumer.delivery import Delivery
from minutebook_log.consumer.slots import Slots
from minutebook_log.nats.messages import AppendConflict
from minutebook_worker.attempt import CompletionAttempt, WorkerDependencies
from tests.log.turns import requested

NOW = datetime.now(UTC)
BEGUN = [CompletionClaimed(worker="other", at=NOW), TextDelta(text="theirs ")]
FINISHED = CompletionClosed(at=NOW, reason="stop")


class ScriptedEngine:
    reads, runs = (), 0

    def can_resume(self, run, options):
        return True

    async def meanwhile(self):
        pass

    async def generate(self, task):
        self.runs += 1
        await self.meanwhile()
        yield [TextDelta(text="ours"), FINISHED]


async def attempt(log, job, engine, *, holder_lives=False):
    async def may_hold(*_, **__):
        return holder_lives

    await log.jobs.prepare(job.model)
    await log.jobs.publish(job, "ready")
    with log.jobs.puller(job.model) as puller:
        (message,) = await puller.some(1, lambda: 0)
    delivery = Delivery(job=job, answer_to=message.reply)
    assert delivery.is_first_delivery
    await CompletionAttempt(
        WorkerDependencies("us", log, engine, Slots(), SimpleNamespace(may_hold=may_hold)), delivery
    ).run()


@pytest.mark.parametrize(
    ("stored", "holder_lives", "runs", "status", "text"),
    [
        pytest.param([], False, 1, "finished", "ours", id="untouched"),
        pytest.param(BEGUN, True, 0, "active", "", id="held"),
        pytest.param(BEGUN, False, 1, "finished", "theirs ours", id="orphaned"),
        pytest.param([*BEGUN, CompletionReleased()], True, 1, "finished", "theirs ours", id="handed over"),
        pytest.param([*BEGUN, FINISHED], False, 0, "finished", "theirs ", id="closed"),
    ],
)
async def test_a_first_delivery_goes_on_from_what_is_stored(log, rival, stored, holder_lives, runs, status, text):
    (job, _), engine = await requested(rival), ScriptedEngine()
    if stored:
        await (await rival.deltas.of(job.chat_id, job.step_id)).append(*stored)

    await attempt(log, job, engine, holder_lives=holder_lives)

    message = (await rival.chats.load(job.chat_id)).state.messages[job.reply_id]
    assert (engine.runs, message.reply.status, text_of(message.parts)) == (runs, status, text)


async def test_a_worker_that_is_shut_out_after_its_claim_does_not_try_again(log, rival):
    (job, _), engine = await requested(rival), ScriptedEngine()

    async def take_over():
        await (run_log := await rival.deltas.of(job.chat_id, job.step_id)).catch_up()
        await run_log.append(*BEGUN)

    engine.meanwhile = take_over
    with pytest.raises(AppendConflict):
        await attempt(log, job, engine)

    assert engine.runs == 1
