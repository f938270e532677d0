"""A worker asks whether a completion fits under its quotas. Any gateway answers, since each has the tallies."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NoReturn

import nats.errors
from nats.aio.msg import Msg
from pydantic import TypeAdapter

from minutebook_events.base import Value
from minutebook_events.quota.reservations import Reservation, ReservationVerdict
from minutebook_log.nats.bus import Bus
from minutebook_log.nats.layout import ROOT
from minutebook_runtime.concurrency import cancel_tasks

_SUBJECT = f"{ROOT}.reserve"
_VERDICT = TypeAdapter[ReservationVerdict](ReservationVerdict)
_ANSWER_WAIT = 2.0
_ASK_AGAIN = 0.2


class ReservationRequest(Value):
    """The gateway looks for room for `patience` seconds, before it answers `wait`."""

    chat_id: str
    reply_id: str
    completion_id: str
    person: str | None
    most: Reservation
    patience: float = 0


async def request_reservation(bus: Bus, question: ReservationRequest) -> ReservationVerdict | None:
    """None if no gateway answered. Asking twice reserves once."""
    answer = await bus.request(_SUBJECT, question.model_dump_json().encode(), question.patience + _ANSWER_WAIT)
    if answer is None:
        await asyncio.sleep(_ASK_AGAIN)
        return None
    return _VERDICT.validate_json(answer)


async def serve_reservations(
    bus: Bus, verdict_on: Callable[[ReservationRequest], Awaitable[ReservationVerdict | None]]
) -> NoReturn:
    answering = set[asyncio.Task[None]]()

    async def answer(message: Msg) -> None:
        if verdict := await verdict_on(ReservationRequest.model_validate_json(message.data)):
            await bus.publish(message.reply, _VERDICT.dump_json(verdict))

    async def on_question(message: Msg) -> None:
        answering.add(task := asyncio.create_task(answer(message)))
        task.add_done_callback(answering.discard)

    subscription = await bus.with_retries(lambda: bus.client.subscribe(_SUBJECT, queue="gateways", cb=on_question))
    try:
        while True:
            await asyncio.Event().wait()
    finally:
        with suppress(nats.errors.Error):
            await subscription.unsubscribe()
        await cancel_tasks(*answering)
