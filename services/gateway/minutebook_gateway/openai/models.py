"""`GET /v1/models`. Anthropic's clients call the same route, so each card has both vendors' fields."""

from datetime import UTC, datetime

from litestar import get
from litestar.params import FromPath

from minutebook_events.base import JsonObject
from minutebook_gateway.core.gateway import Gateway
from minutebook_gateway.web.call import Call

_STARTED = datetime.now(UTC).replace(microsecond=0)


@get("/models")
async def list_models(request: Call) -> JsonObject:
    names = request.gateway.quotas.models_for(request.actor)
    first, last = (names[0], names[-1]) if names else (None, None)
    cards = [_card(request.gateway, name) for name in names]
    return {"object": "list", "data": cards, "has_more": False, "first_id": first, "last_id": last}


@get("/models/{name:path}")
async def read_model(request: Call, name: FromPath[str]) -> JsonObject:
    model = request.gateway.turns.model(name.removeprefix("/"))
    request.gateway.quotas.check_model(request.actor, model)
    return _card(request.gateway, model)


def _card(gateway: Gateway, name: str) -> JsonObject:
    length = gateway.context_length(name)
    openai = {"id": name, "object": "model", "created": int(_STARTED.timestamp()), "owned_by": "minutebook"}
    anthropic = {"type": "model", "display_name": name, "created_at": _STARTED, "lifecycle": "active"}
    return {**openai, **anthropic, "max_model_len": length, "context_length": length, "max_input_tokens": length}
