"""The routes that take a whole request: create, compact, and count."""

from contextlib import aclosing

from litestar import post
from litestar.types import ASGIApp

from minutebook_events.base import JsonObject
from minutebook_events.chat.step_events import ToolCallEnded
from minutebook_events.errors import Refusal
from minutebook_gateway.core.turns import Turn
from minutebook_gateway.responses.context import Context
from minutebook_gateway.responses.ids import chat_of, reply_of, response_id
from minutebook_gateway.responses.items import items_of
from minutebook_gateway.responses.lookup import Lookup
from minutebook_gateway.responses.request import Request
from minutebook_gateway.responses.response import outcomes_of, unanswered, usage_of
from minutebook_gateway.responses.streaming import write_events
from minutebook_gateway.web.answering import on_the_line, outputs
from minutebook_gateway.web.call import Call
from minutebook_gateway.web.retrying import earlier_turn
from minutebook_gateway.web.wire import Wire


@post("/responses")
async def create_response(request: Call) -> ASGIApp:
    body, ids, lookup = await request.parsed(Request), await request.ids(), Lookup(request.gateway, request.actor)
    turn = await earlier_turn(request, ids, _named_chat(body), waits=not body.background)
    if turn is None:
        context = await Context.of(lookup, body)
        if body.background:
            await context.check_fits()
        start = request.gateway.turns.start if body.background else request.gateway.turns.start_or_try_again
        turn = await start(request.actor, await context.ask(ids), ids)

    async def write(wire: Wire) -> None:
        if body.stream:
            await write_events(request, turn, wire, at_once=body.background)
        elif body.background and ids.fingerprint is None:
            await wire.whole(unanswered(turn.chat_id, turn.first_reply, "queued"))
        else:
            if not body.background:
                await _wait_out(request, turn)
            await wire.whole(await lookup.current(turn.chat_id, turn.first_reply.id))

    return on_the_line(request, turn, write, hang_up_cancels=not body.background and ids.fingerprint is None)


@post("/responses/compact")
async def compact(request: Call) -> ASGIApp:
    body, ids, gateway = await request.parsed(Request), await request.ids(), request.gateway
    if body.model is None:
        raise Refusal("invalid_request", "model: Field required.", param="model")
    turn = await earlier_turn(request, ids, _named_chat(body))
    if turn is None:
        context = await Context.of(Lookup(gateway, request.actor), body)
        turn = await gateway.turns.start_or_try_again(request.actor, await context.ask_for_a_summary(ids), ids)

    async def write(wire: Wire) -> None:
        await _wait_out(request, turn)
        reply = (await gateway.reading.from_the_log(turn.chat_id, request.actor)).messages[turn.first_reply.id]
        if not reply.parts:
            raise Refusal("invalid_request", "The compaction was cancelled.")
        await wire.whole(
            {
                "id": response_id(turn.chat_id, reply.id),
                "object": "response.compaction",
                "created_at": int(reply.created_at.timestamp()),
                "output": [item for _, item in items_of(turn.chat_id, reply)],
                "usage": usage_of(outcomes_of(reply), report_cached=turn.reports_cached_tokens),
            }
        )

    return on_the_line(request, turn, write, hang_up_cancels=ids.fingerprint is None)


@post("/responses/input_tokens", status_code=200)
async def count_input_tokens(request: Call) -> JsonObject:
    context = await Context.of(Lookup(request.gateway, request.actor), await request.parsed(Request))
    return {"object": "response.input_tokens", "input_tokens": await context.count_tokens()}


def _named_chat(body: Request) -> str | None:
    previous = reply_of(body.previous_response_id or "")
    return previous.chat_id if previous else chat_of(body.conversation or "")


async def _wait_out(request: Call, turn: Turn) -> None:
    """Raises Refusal if the reply fails, unless a tool has acted: clients retry an error, and it would act again."""
    has_acted = False
    try:
        async with aclosing(outputs(request.gateway, turn, request.actor)) as batches:
            async for batch in batches:
                has_acted = has_acted or any(isinstance(output, ToolCallEnded) for _, output in batch)
    except Refusal:
        if not has_acted:
            raise


routes = [create_response, compact, count_input_tokens]
