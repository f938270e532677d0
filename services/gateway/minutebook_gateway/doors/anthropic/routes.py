"""`POST /v1/messages`, and its token count."""

from functools import partial

from litestar import post
from litestar.types import ASGIApp

from minutebook_events.base import JsonObject
from minutebook_events.chat.commands import CreateChat
from minutebook_events.chat.decide import check_options
from minutebook_gateway.core.turn_request import TurnRequest
from minutebook_gateway.doors.anthropic.encoder import MessageEncoder
from minutebook_gateway.doors.anthropic.request import MessageRequest, PromptRequest
from minutebook_gateway.web.request import GatewayRequest
from minutebook_gateway.web.turn_response import respond_to_turn


@post()
async def create_message(request: GatewayRequest) -> ASGIApp:
    body, ids = await request.parsed(MessageRequest), await request.ids()
    chat = CreateChat(ids.make("chat"), door="anthropic", extras=body.extras("metadata") | body.naming)
    turn_request = TurnRequest(
        chat,
        await request.in_thread_if_large(body.drafts),
        body.model,
        body.options(max_tokens=body.max_tokens),
        person=body.person,
    )
    return await respond_to_turn(request, turn_request, ids, partial(MessageEncoder, body), stream=body.stream)


@post("/count_tokens", status_code=200)
async def count_tokens(request: GatewayRequest) -> JsonObject:
    body = await request.parsed(PromptRequest)
    check_options(options := body.options())
    model = await request.gateway.turns.served_model(body.model)
    request.gateway.quotas.check_model(request.actor, model, body.person)
    return {"input_tokens": await request.gateway.turns.count_tokens(model, body.drafts(), options)}
