"""The routes that take a whole request: create, compact, and count."""

from contextlib import aclosing

from litestar import post
from litestar.types import ASGIApp

from minutebook_events.base import JsonObject
from minutebook_events.chat.step_events import ToolCallEnded
from minutebook_events.errors import Refusal
from minutebook_gateway.core.turns import Turn
from minutebook_gateway.doors.responses.context import RequestContext
from minutebook_gateway.doors.responses.ids import chat_of, reply_of, response_id
from minutebook_gateway.doors.responses.items import items_of
from minutebook_gateway.doors.responses.lookup import ResponseLookup
from minutebook_gateway.doors.responses.request import CreateResponseRequest
from minutebook_gateway.doors.responses.response import empty_response, outcomes_of, usage_of
from minutebook_gateway.doors.responses.streaming import write_events
from minutebook_gateway.web.idempotency import earlier_turn
from minutebook_gateway.web.request import GatewayRequest
from minutebook_gateway.web.responder import Responder
from minutebook_gateway.web.turn_response import turn_outputs, while_connected


@post("/responses")
async def create_response(request: GatewayRequest) -> ASGIApp:
    body, ids, lookup = (
        await request.parsed_where_new(CreateResponseRequest),
        await request.ids(),
        ResponseLookup(request.gateway, request.actor),
    )
    turn = await earlier_turn(request, ids, _named_chat(body), waits=not body.background)
    if turn is None:
        context = await RequestContext.of(lookup, body)
        if body.background:
            await context.check_fits()
        start = request.gateway.turns.start if body.background else request.gateway.turns.start_or_try_again
        turn = await start(request.actor, await context.turn_request(ids, request.headers), ids)

    async def write(responder: Responder) -> None:
        if body.stream:
            await write_events(request, turn, responder, at_once=body.background)
        elif body.background and ids.fingerprint is None:
            await responder.whole(empty_response(turn.chat_id, turn.first_reply, "queued"))
        else:
            if not body.background:
                await _wait_until_ended(request, turn)
            await responder.whole(await lookup.current(turn.chat_id, turn.first_reply.id))

    return while_connected(request, turn, write, hang_up_cancels=not body.background and ids.fingerprint is None)


@post("/responses/compact")
async def compact(request: GatewayRequest) -> ASGIApp:
    body, ids, gateway = await request.parsed(CreateResponseRequest), await request.ids(), request.gateway
    if body.model is None:
        raise Refusal("invalid_request", "model: Field required.", param="model")
    turn = await earlier_turn(request, ids, _named_chat(body))
    if turn is None:
        context = await RequestContext.of(ResponseLookup(gateway, request.actor), body)
        turn = await gateway.turns.start_or_try_again(
            request.actor, await context.summary_turn_request(ids, request.headers), ids
        )

    async def write(responder: Responder) -> None:
        await _wait_until_ended(request, turn)
        chat = await gateway.chats.load(turn.chat_id, request.actor, even_deleted=True)
        reply = chat.messages[turn.first_reply.id]
        if not reply.parts:
            raise Refusal("invalid_request", "The compaction was cancelled.")
        await responder.whole(
            {
                "id": response_id(turn.chat_id, reply.id),
                "object": "response.compaction",
                "created_at": int(reply.created_at.timestamp()),
                "output": [item for _, item in items_of(turn.chat_id, reply)],
                "usage": usage_of(outcomes_of(reply), report_cached=turn.reports_cached_tokens),
            }
        )

    return while_connected(request, turn, write, hang_up_cancels=ids.fingerprint is None)


@post("/responses/input_tokens", status_code=200)
async def count_input_tokens(request: GatewayRequest) -> JsonObject:
    context = await RequestContext.of(
        ResponseLookup(request.gateway, request.actor), await request.parsed(CreateResponseRequest)
    )
    return {"object": "response.input_tokens", "input_tokens": await context.count_tokens()}


def _named_chat(body: CreateResponseRequest) -> str | None:
    previous = reply_of(body.previous_response_id or "")
    return previous.chat_id if previous else chat_of(body.conversation or "")


async def _wait_until_ended(request: GatewayRequest, turn: Turn) -> None:
    """Raises Refusal if the reply fails, unless a tool has acted: clients retry an error, and it would act again."""
    has_acted, reply = False, turn.first_reply.reply
    try:
        async with aclosing(turn_outputs(request.gateway, turn, request.actor)) as batches:
            async for batch in batches:
                has_acted = has_acted or any(isinstance(output, ToolCallEnded) for _, output in batch)
    except Refusal:
        if not has_acted or (reply and reply.agenda.only_searches_files):
            raise


routes = [create_response, compact, count_input_tokens]
