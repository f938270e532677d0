"""`/health` says that this process is alive; `/ready`, that a request would be served; `/metrics`, how all are."""

import asyncio
import hmac

from litestar import Response, Router, get
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from minutebook_events.base import JsonObject
from minutebook_events.errors import Refusal
from minutebook_gateway.core.gateway import Gateway
from minutebook_gateway.web.request import GatewayRequest
from minutebook_log.lag import projection_lag

_CHECK_TIMEOUT = 4.0


@get("/health")
async def health() -> JsonObject:
    return {"status": True}


@get("/ready")
async def ready(request: GatewayRequest) -> Response[JsonObject]:
    missing = await _missing(request.gateway)
    headers = {"retry-after": "1"} if missing else {}
    return Response({"ready": not missing, "missing": missing}, status_code=503 if missing else 200, headers=headers)


@get("/metrics", media_type="text/plain")
async def metrics(request: GatewayRequest) -> Response[bytes]:
    """Every service's metrics, for Prometheus."""
    if key := request.gateway.settings.monitoring.metrics_key:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(given.strip().encode("latin-1"), key.encode()):
            raise Refusal("invalid_api_key", "Send monitoring.metrics_key as a bearer token.")
    return Response(await request.app.state.stack_metrics.metrics(), headers={"content-type": CONTENT_TYPE_PLAIN_0_0_4})


async def _missing(gateway: Gateway) -> list[str]:
    roster = gateway.log.roster
    if not gateway.log.bus.connected_for:
        return ["the log (NATS)"]
    missing = [f"a worker for {model}" for model in gateway.settings.models if not roster.workers(model)]
    if not any(projector.state == "ready" for projector in roster.present("projector")):
        missing.append("a projector that follows the log")
    if (gateway.settings.gateway.needs_tools or gateway.settings.guardrails) and not roster.workers(None):
        missing.append("a tools service")
    return missing + await _missing_of_the_stores(gateway)


async def _missing_of_the_stores(gateway: Gateway) -> list[str]:
    try:
        position = await asyncio.wait_for(gateway.views.position(), _CHECK_TIMEOUT)
    except (Refusal, TimeoutError):
        return ["the views (Postgres)"]
    try:
        lag = await asyncio.wait_for(projection_lag(gateway.log, position), _CHECK_TIMEOUT)
    except (Refusal, TimeoutError):
        return ["the log (JetStream)"]
    # A projector stands still on a damaged log, and its mirror then serves reads.
    is_damaged = gateway.storage.damage or any(each.fault for each in gateway.log.roster.present("projector"))
    if lag.seconds > gateway.settings.monitoring.max_lag and not is_damaged:
        return [f"a projector that keeps up (it is {lag.seconds:.0f} s behind)"]
    return []


router = Router("/", route_handlers=[health, ready, metrics], opt={"exclude_from_auth": True}, security=[{}])
