"""`/health` says that this process is alive; `/ready`, that a request would be served."""

from litestar import Response, Router, get

from minutebook_events.base import JsonObject
from minutebook_events.errors import Refusal
from minutebook_gateway.core.gateway import Gateway
from minutebook_gateway.web.call import Call


@get("/health")
async def health() -> JsonObject:
    return {"status": True}


@get("/ready")
async def ready(request: Call) -> Response[JsonObject]:
    missing = await _missing(request.gateway)
    headers = {"retry-after": "1"} if missing else {}
    return Response({"ready": not missing, "missing": missing}, status_code=503 if missing else 200, headers=headers)


async def _missing(gateway: Gateway) -> list[str]:
    roster = gateway.log.roster
    if not gateway.log.bus.steady_for:
        return ["the log (NATS)"]
    missing = [f"a worker for {model}" for model in gateway.settings.models if not roster.workers(model)]
    if not any(projector.state == "ready" for projector in roster.present("projector")):
        missing.append("a projector that follows the log")
    if (gateway.settings.gateway.needs_tools or gateway.settings.guardrails) and not roster.workers(None):
        missing.append("a tools service")
    for name, probe in (
        ("the log (JetStream)", gateway.log.record.stream.size),
        ("the views (Postgres)", gateway.views.position),
    ):
        try:
            await probe()
        except Refusal:
            missing.append(name)
    return missing


router = Router("/", route_handlers=[health, ready], opt={"exclude_from_auth": True})
