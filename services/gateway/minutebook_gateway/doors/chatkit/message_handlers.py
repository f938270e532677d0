"""The requests that start a reply to a user's message: a new thread, the next message, and a retry."""

from dataclasses import replace

from litestar.types import ASGIApp

from minutebook_events.agenda import Chore
from minutebook_events.chat.commands import CancelReply, CreateChat
from minutebook_events.chat.metadata import TitleChat
from minutebook_events.errors import Refusal
from minutebook_gateway.core.ids import RequestIds
from minutebook_gateway.core.turn_request import TurnRequest
from minutebook_gateway.doors.chatkit import commands, requests
from minutebook_gateway.doors.chatkit.reply_start import repeat_reply_stream, start_reply_stream, turn_request_for
from minutebook_gateway.doors.chatkit.reply_stream import ReplyStream
from minutebook_gateway.doors.chatkit.thread import DOOR, items_of, options_of, thread_of
from minutebook_gateway.web.request import GatewayRequest
from minutebook_gateway.web.validation import validated


async def create_thread(request: GatewayRequest, params: requests.CreateThread) -> ASGIApp:
    ids = await request.ids()
    while ids.fingerprint and await request.gateway.attachments.was_discarded(ids.make("chat"), request.actor):
        ids = ids.for_retry()
    stream = await repeat_reply_stream(request, ids.make("chat"), ids) or await _start_thread(request, params, ids)
    thread = thread_of(stream.chat, request.gateway.settings.chatkit)
    stream.opening = [{"type": "thread.created", "thread": thread}, *stream.opening]
    return stream.respond()


async def _start_thread(request: GatewayRequest, params: requests.CreateThread, ids: RequestIds) -> ReplyStream:
    settings, chat_id = request.gateway.settings.chatkit, ids.make("chat")
    try:
        turn_request = await _turn_request_with(request, chat_id, params.input)
        title = commands.title_of(turn_request.drafts[0]) if settings.titles != "none" else None
        first = [*turn_request.leading_commands, *([TitleChat(title, generated=True)] if title else [])]
        chores: list[Chore] = ["title"] if settings.titles == "model" else []
        return await start_reply_stream(
            request,
            replace(turn_request, chat=CreateChat(chat_id, DOOR), leading_commands=first, chores=chores),
            ids,
            {},
        )
    except Refusal as refusal:
        if params.input.attachments and refusal.problem.code != "unavailable":
            await request.gateway.attachments.discard_unless_begun(chat_id, request.actor)
        raise


async def add_user_message(request: GatewayRequest, params: requests.AddUserMessage) -> ASGIApp:
    if stream := await repeat_reply_stream(request, params.thread_id, ids := await request.ids()):
        return stream.respond()
    # First, so that a refusal comes before any hook is run or any file copied.
    can_stop = request.gateway.settings.chatkit.allow_cancel
    chat = await request.gateway.turns.idle_chat(request.actor, params.thread_id, may_be_stopped=can_stop)
    turn_request = await _turn_request_with(request, chat.id, params.input)
    return (
        await start_reply_stream(request, replace(turn_request, require_idle=True), ids, items_of(chat.path(chat.head)))
    ).respond()


async def retry(request: GatewayRequest, params: requests.Retry) -> ASGIApp:
    """The new reply is a sibling of the old one, which stays in the chat's tree."""
    if stream := await repeat_reply_stream(request, params.thread_id, ids := await request.ids()):
        return stream.respond()
    chat = await request.gateway.chats.load(params.thread_id, request.actor)
    known = commands.items_before_retry(params, items_of(chat.path(chat.head)))
    options = validated(requests.InferenceOptions, options_of(chat.messages[params.item_id]))
    turn_request = await turn_request_for(
        request, chat.id, options.model_copy(update={"model": options.model or commands.model_of(chat)})
    )
    dropped = chat.path(chat.head)[len(chat.path(params.item_id)) :]
    cancels = [CancelReply(message.id, "superseded") for message in dropped if message.id in chat.active]
    stream = await start_reply_stream(
        request, replace(turn_request, parent=params.item_id, leading_commands=cancels), ids, known
    )
    await request.gateway.turns.stop_cancelled_steps(request.actor, chat.id, cancels)
    return stream.respond()


async def _turn_request_with(request: GatewayRequest, chat_id: str, input: requests.UserInput) -> TurnRequest:
    gateway, turn_request = request.gateway, await turn_request_for(request, chat_id, input.inference_options)
    await gateway.turns.assistants.catch_up_with(turn_request.model)
    gateway.models.chosen(request.actor, turn_request.model, person=turn_request.person)
    parts = await gateway.turns.with_hooks(request.actor, turn_request, commands.parts_in(input))
    files, notes = await gateway.attachments.send_to(chat_id, request.actor, input.attachments)
    draft = commands.draft_of([*parts, *files], input.inference_options)
    return replace(turn_request, drafts=[draft], leading_commands=notes)
