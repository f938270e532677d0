"""`GET /v1/models`. Anthropic's clients call the same route, so each card has both vendors' fields."""

from litestar import get
from litestar.params import FromPath

from minutebook_events.base import JsonObject
from minutebook_gateway.protocols.openai.model_cards import assistant_card, chat_cards, model_card
from minutebook_gateway.web.request import GatewayRequest


@get("/models")
async def list_models(request: GatewayRequest) -> JsonObject:
    gateway = request.gateway
    cards = await chat_cards(gateway, request.actor)  # These come first, since many clients chat with the first.
    if "anthropic-version" not in request.headers:
        every = (model_card(gateway, name) for name in gateway.quotas.models_for(request.actor, task=None))
        cards += (card for card in every if card["task"] != "chat")
    first, last = (cards[0]["id"], cards[-1]["id"]) if cards else (None, None)
    return {"object": "list", "data": cards, "has_more": False, "first_id": first, "last_id": last}


@get("/models/{name:path}")
async def read_model(request: GatewayRequest, name: FromPath[str]) -> JsonObject:
    gateway, name = request.gateway, name.removeprefix("/")
    await gateway.turns.assistants.catch_up_with(name)
    model, assistant = (
        gateway.models.chosen(request.actor, name, task=None),
        gateway.turns.assistants.find(request.actor, name),
    )
    return assistant_card(gateway, assistant, model) if assistant else model_card(gateway, model)
