"""The requests that start a reply to a user's message: a new thread, the next message, and a retry."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from litestar.types import ASGIApp

from minutebook_events.agenda import Chore
from minutebook_events.chat.commands import CancelReply, CreateChat
from minutebook_events.chat.filing import TitleChat
from minutebook_events.chat.state import Chat
from minutebook_events.chat.taking_turns import being_written, check_at_rest
from minutebook_events.errors import Refusal
from minutebook_gateway.chatkit import asking, requests
from minutebook_gateway.chatkit.loading import thread_chat
from minutebook_gateway.chatkit.starting import ask_for, repeated, started
from minutebook_gateway.chatkit.streaming import ReplyStream
from minutebook_gateway.chatkit.thread import DOOR, items_of, options_of, thread_of
from minutebook_gateway.core.ask import Ask
from minutebook_gateway.core.ids import Ids
from minutebook_gateway.web.call import Call
from minutebook_gateway.web.validation import validated
from minutebook_log.hooks import ChatHooks

_GRACE, _LOOK_AGAIN = 3.0, 0.05


async def create_thread(call: Call, params: requests.CreateThread) -> ASGIApp:
    ids = await call.ids()
    while ids.fingerprint and await _was_discarded(call, ids.make("chat")):
        ids = ids.again()
    stream = await repeated(call, ids.make("chat"), ids) or await _begun(call, params, ids)
    thread = thread_of(stream.chat, call.gateway.settings.chatkit)
    stream.opening = [{"type": "thread.created", "thread": thread}, *stream.opening]
    return stream.respond()


async def _was_discarded(call: Call, chat_id: str) -> bool:
    """An earlier try was refused, and the key of its attachments' copies was destroyed."""
    chats = call.gateway.log.chats
    return await call.gateway.log.keys.is_destroyed(chats.subject(chat_id)) and not (await chats.load(chat_id)).number


async def _begun(call: Call, params: requests.CreateThread, ids: Ids) -> ReplyStream:
    settings, chat_id = call.gateway.settings.chatkit, ids.make("chat")
    try:
        ask = await _ask_with(call, chat_id, params.input)
        title = asking.title_of(ask.drafts[0]) if settings.titles != "none" else None
        first = [TitleChat(title, generated=True)] if title else []
        chores: list[Chore] = ["title"] if settings.titles == "model" else []
        return await started(call, replace(ask, chat=CreateChat(chat_id, DOOR), first=first, chores=chores), ids, {})
    except Refusal as refusal:
        if params.input.attachments and refusal.problem.code != "unavailable":
            await call.gateway.attachments.discard_unless_begun(chat_id)
        raise


async def add_user_message(call: Call, params: requests.AddUserMessage) -> ASGIApp:
    if stream := await repeated(call, params.thread_id, ids := await call.ids()):
        return stream.respond()
    chat = await _at_rest(call, params.thread_id)
    ask = await _ask_with(call, chat.id, params.input)
    return (await started(call, replace(ask, only_at_rest=True), ids, items_of(chat.path(chat.head)))).respond()


async def retry(call: Call, params: requests.Retry) -> ASGIApp:
    """The new reply is a sibling of the old one, which stays in the chat's tree."""
    if stream := await repeated(call, params.thread_id, ids := await call.ids()):
        return stream.respond()
    chat, _ = await thread_chat(call.gateway, params.thread_id, call.actor)
    known = asking.known_at_retry(params, items_of(chat.path(chat.head)))
    options = validated(requests.InferenceOptions, options_of(chat.messages[params.item_id]))
    ask = await ask_for(call, chat.id, options.model_copy(update={"model": options.model or asking.model_of(chat)}))
    dropped = chat.path(chat.head)[len(chat.path(params.item_id)) :]
    cancels = [CancelReply(message.id, "superseded") for message in dropped if message.id in chat.active]
    stream = await started(call, replace(ask, parent=params.item_id, first=cancels), ids, known)
    with suppress(Refusal):  # Only a shortcut: the cancels are recorded, so the sweeper would stop their steps.
        for cancel in cancels:
            await call.gateway.log.endings.take(chat.id, call.actor, cancel)
    return stream.respond()


async def _ask_with(call: Call, chat_id: str, input: requests.Input) -> Ask:
    gateway, ask = call.gateway, await ask_for(call, chat_id, input.inference_options)
    gateway.turns.model(ask.model)
    hooks = ChatHooks(gateway.log, chat_id, call.actor.id, ask.person, gateway.settings.gateway.worker_wait)
    parts = await hooks.applied(asking.parts_in(input))
    parts += await gateway.attachments.send_to(chat_id, call.actor, input.attachments)
    return replace(ask, drafts=[asking.draft_of(parts, input.inference_options)])


async def _at_rest(call: Call, thread_id: str) -> Chat:
    """Refuses before any hook is run or any file copied. A Stop just before may yet be on its way."""
    can_stop = call.gateway.settings.chatkit.allow_cancel
    for _ in range(int(_GRACE / _LOOK_AGAIN)):
        chat, _sequence = await thread_chat(call.gateway, thread_id, call.actor)
        if not any(can_stop or reply.cancel_requested for reply in being_written(chat, chat.head)):
            break
        await asyncio.sleep(_LOOK_AGAIN)
    check_at_rest(chat, chat.head)
    return chat
