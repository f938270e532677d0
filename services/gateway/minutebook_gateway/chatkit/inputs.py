"""The requests that come from an item: a client tool's result, answers to questions, and a widget's action."""

from contextlib import aclosing
from dataclasses import replace

from litestar.types import ASGIApp

from minutebook_events.base import JsonObject
from minutebook_events.errors import Refusal
from minutebook_gateway.chatkit import asking, requests
from minutebook_gateway.chatkit.loading import thread_chat
from minutebook_gateway.chatkit.starting import ask_for, repeated, resumed, started
from minutebook_gateway.chatkit.streaming import ReplyStream
from minutebook_gateway.chatkit.thread import items_of
from minutebook_gateway.web.call import Call


async def add_tool_output(call: Call, params: requests.AddToolOutput) -> ASGIApp:
    chat, sequence = await thread_chat(call.gateway, params.thread_id, call.actor)
    items = items_of(chat.path(chat.head))
    return (await resumed(call, chat, sequence, items, asking.tool_output(params, items))).respond()


async def add_structured_input(call: Call, params: requests.AddStructuredInput) -> ASGIApp:
    chat, sequence = await thread_chat(call.gateway, params.thread_id, call.actor)
    items = items_of(chat.path(chat.head))
    return (await resumed(call, chat, sequence, items, asking.structured_input(params, chat, items))).respond()


async def act(call: Call, params: requests.CustomAction) -> ASGIApp:
    return (await _acting(call, params)).respond()


async def act_at_once(call: Call, params: requests.CustomAction) -> JsonObject:
    """Answers when the handler has ended, with its sender if that changed, or else the last widget that it showed."""
    stream = await _acting(call, params)
    call.state.headers, narrator = {"x-chat-id": params.thread_id}, stream.narrator
    widgets: dict[str | None, JsonObject] = {}
    async with aclosing(stream.events()) as batches:
        async for events in batches:
            items = (event["item"] for event in events if "item" in event)
            widgets |= {item["id"]: item for item in items if item["type"] == "widget"}
            if narrator.reply.status != "active" or narrator.reply.completions:
                break
    if narrator.reply.status == "failed" and (problem := narrator.reply.problem):
        is_the_handlers = problem.code == "internal_error"
        raise Refusal("upstream_refused", problem.message) if is_the_handlers else Refusal.of(problem)
    return {"updated_item": widgets.get(params.item_id) or widgets.popitem()[1]} if widgets else {}


async def _acting(call: Call, params: requests.CustomAction) -> ReplyStream:
    if stream := await repeated(call, params.thread_id, ids := await call.ids()):
        return stream
    chat, _ = await thread_chat(call.gateway, params.thread_id, call.actor)
    items = items_of(chat.path(chat.head))
    action = asking.action_in(params, items)
    await call.gateway.turns.agendas.check_action(action, param="params.action.type")
    ask = await ask_for(call, chat.id, requests.InferenceOptions(model=asking.model_of(chat)))
    return await started(call, replace(ask, action=action), ids, items)
