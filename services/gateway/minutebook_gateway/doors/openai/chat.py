"""`POST /v1/chat/completions`."""

from dataclasses import replace

from litestar import post
from litestar.types import ASGIApp

from minutebook_events.agenda import require_unattended
from minutebook_gateway.core.ids import RequestIds
from minutebook_gateway.core.named_files import with_named_files
from minutebook_gateway.core.turn_request import TurnRequest
from minutebook_gateway.protocols.openai.chat_encoder import ChatEncoder
from minutebook_gateway.protocols.openai.chat_request import ChatRequest
from minutebook_gateway.web.idempotency import earlier_turn
from minutebook_gateway.web.request import GatewayRequest
from minutebook_gateway.web.turn_response import new_turn, respond_with_turn


@post("/chat/completions")
async def create_chat_completion(request: GatewayRequest) -> ASGIApp:
    body, ids = await request.parsed_where_new(ChatRequest), await request.ids()
    turn = await earlier_turn(request, ids) or await new_turn(request, await _turn_request(request, body, ids), ids)
    return respond_with_turn(request, turn, ids, ChatEncoder(body, turn), stream=body.stream)


async def _turn_request(request: GatewayRequest, body: ChatRequest, ids: RequestIds) -> TurnRequest:
    turn_request = await request.in_thread_if_much_is_new(body.to_turn_request, ids)
    drafts = await with_named_files(request.gateway, request.actor, turn_request.drafts)
    turn_request = replace(turn_request, drafts=drafts)
    if body.tool_ids:
        tools = await request.gateway.turns.agendas.named(request.actor, body.tool_ids)
        return replace(turn_request, tools=require_unattended(tools))
    return turn_request
