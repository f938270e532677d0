"""A worker asks whether a completion fits under its quotas. Any gateway answers, since each has the totals."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NoReturn

from pydantic import TypeAdapter

from minutebook_events.base import Value
from minutebook_events.quota.reservations import Reservation, ReservationVerdict
from minutebook_log.nats.bus import Bus
from minutebook_log.nats.layout import ROOT

_SUBJECT = f"{ROOT}.reserve"
_VERDICT = TypeAdapter[ReservationVerdict](ReservationVerdict)
_ANSWER_WAIT = 2.0
_RETRY_PAUSE = 0.2


class ReservationRequest(Value):
    """A request to reserve quota. The gateway waits `patience` seconds for quota before it answers `wait`."""

    chat_id: str
    reply_id: str
    completion_id: str
    person: str | None
    most: Reservation
    patience: float = 0


async def request_reservation(bus: Bus, question: ReservationRequest) -> ReservationVerdict | None:
    """Returns the verdict, or None if no gateway answered. Asking twice reserves once."""
    answer = await bus.request(_SUBJECT, question.model_dump_json().encode(), question.patience + _ANSWER_WAIT)
    if answer is None:
        await asyncio.sleep(_RETRY_PAUSE)
        return None
    return _VERDICT.validate_json(answer)


async def serve_reservations(
    bus: Bus, verdict_on: Callable[[ReservationRequest], Awaitable[ReservationVerdict | None]]
) -> NoReturn:
    async def answer(data: bytes) -> bytes | None:
        verdict = await verdict_on(ReservationRequest.model_validate_json(data))
        return _VERDICT.dump_json(verdict) if verdict else None

    async with bus.serve(_SUBJECT, answer, queue="gateways", concurrently=True):
        while True:
            await asyncio.Event().wait()
