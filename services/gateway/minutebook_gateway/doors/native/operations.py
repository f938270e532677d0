"""What is running, and how fast it has been. No answer here holds anything of a chat's content."""

from datetime import date, datetime

from litestar import Router, get
from litestar.params import FromQuery
from pydantic import BaseModel, Field

from minutebook_events.account import account_of
from minutebook_gateway.doors.native.audit_context import audit_context_for
from minutebook_gateway.web.request import GatewayRequest, require_role
from minutebook_log import Log
from minutebook_runtime.presence import Presence
from minutebook_views.latency import Latency, latency_by_day

_MOST_REPLIES = 200


class QueueInfo(BaseModel):
    model: str | None = Field(description="Null stands for the tools service.")
    workers: int
    slots: int
    running: int
    waiting: int


class ActiveReply(BaseModel):
    chat_id: str
    reply_id: str
    account: str | None
    model: str
    awaits_input: bool
    started_at: datetime


class OperationsReport(BaseModel):
    processes: list[Presence]
    queues: list[QueueInfo]
    replies: list[ActiveReply] = Field(description=f"The {_MOST_REPLIES} newest of those that have not ended.")
    reply_count: int


class Latencies(BaseModel):
    data: list[Latency]


@get("/operations")
async def read_operations(request: GatewayRequest) -> OperationsReport:
    """For admins. It waits for no projector, so that it still answers when they are gone."""
    gateway, audit = request.gateway, await audit_context_for(request)
    active = await gateway.views.active_replies(None, as_of=0)
    replies = [
        ActiveReply(account=audit.name_of(account_of(row.owner)), awaits_input=row.jobs == "[]", **row.model_dump())
        for row in active[-_MOST_REPLIES:]
    ]
    return OperationsReport(
        processes=sorted(gateway.log.roster.present(), key=lambda each: (each.role, each.id)),
        queues=[await _queue(gateway.log, model) for model in (*gateway.settings.models, None)],
        replies=replies,
        reply_count=len(active),
    )


@get("/latency")
async def read_latency(
    request: GatewayRequest, since: FromQuery[date] = date.min, model: FromQuery[str] = ""
) -> Latencies:
    """For admins. A row for each day on which a completion ended."""
    gateway = request.gateway
    async with gateway.views.connection_as_of(await gateway.log.record.head()) as connection:
        return Latencies(data=await latency_by_day(connection, since, model or None))


async def _queue(log: Log, model: str | None) -> QueueInfo:
    return QueueInfo(
        model=model,
        workers=len(log.roster.workers(model)),
        slots=log.roster.slots(model),
        running=sum(worker.running for worker in log.roster.workers(model, ready=False)),
        waiting=await log.jobs.waiting(model),
    )


router = Router(
    "/", route_handlers=[read_operations, read_latency], guards=[require_role("admin")], tags=["Operations"]
)
