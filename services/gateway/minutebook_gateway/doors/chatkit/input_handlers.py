"""The requests that come from an item: a client tool's result, answers to questions, and a widget's action."""

from contextlib import aclosing
from dataclasses import replace

from litestar.types import ASGIApp

from minutebook_events.base import JsonObject
from minutebook_events.errors import Refusal
from minutebook_gateway.doors.chatkit import commands, requests
from minutebook_gateway.doors.chatkit.reply_start import (
    repeat_reply_stream,
    resume_reply_stream,
    start_reply_stream,
    turn_request_for,
)
from minutebook_gateway.doors.chatkit.reply_stream import ReplyStream
from minutebook_gateway.doors.chatkit.thread import items_of
from minutebook_gateway.web.request import GatewayRequest


async def add_tool_output(request: GatewayRequest, params: requests.AddToolOutput) -> ASGIApp:
    chat, sequence = await request.gateway.chats.load_with_sequence(params.thread_id, request.actor)
    items = items_of(chat.path(chat.head))
    return (await resume_reply_stream(request, chat, sequence, items, commands.tool_output(params, items))).respond()


async def add_structured_input(request: GatewayRequest, params: requests.AddStructuredInput) -> ASGIApp:
    chat, sequence = await request.gateway.chats.load_with_sequence(params.thread_id, request.actor)
    items = items_of(chat.path(chat.head))
    return (
        await resume_reply_stream(request, chat, sequence, items, commands.structured_input(params, chat, items))
    ).respond()


async def custom_action(request: GatewayRequest, params: requests.CustomAction) -> ASGIApp:
    return (await _start_action(request, params)).respond()


async def sync_custom_action(request: GatewayRequest, params: requests.CustomAction) -> JsonObject:
    """Answers when the handler has ended, with its sender if that changed, or else the last widget that it showed."""
    stream = await _start_action(request, params)
    request.state.headers, encoder = {"x-chat-id": params.thread_id}, stream.encoder
    widgets: dict[str | None, JsonObject] = {}
    async with aclosing(stream.events()) as batches:
        async for events in batches:
            items = (event["item"] for event in events if "item" in event)
            widgets |= {item["id"]: item for item in items if item["type"] == "widget"}
            if encoder.reply.status != "active" or encoder.reply.completions:
                break
    if encoder.reply.status == "failed" and (problem := encoder.reply.problem):
        is_the_handlers = problem.code == "internal_error"
        raise Refusal("upstream_refused", problem.message) if is_the_handlers else Refusal.of(problem)
    return {"updated_item": widgets.get(params.item_id) or widgets.popitem()[1]} if widgets else {}


async def _start_action(request: GatewayRequest, params: requests.CustomAction) -> ReplyStream:
    if stream := await repeat_reply_stream(request, params.thread_id, ids := await request.ids()):
        return stream
    chat = await request.gateway.chats.load(params.thread_id, request.actor)
    items = items_of(chat.path(chat.head))
    action = commands.action_in(params, items)
    await request.gateway.turns.agendas.check_action(action, param="params.action.type")
    turn_request = await turn_request_for(request, chat.id, requests.InferenceOptions(model=commands.model_of(chat)))
    return await start_reply_stream(request, replace(turn_request, action=action), ids, items)
