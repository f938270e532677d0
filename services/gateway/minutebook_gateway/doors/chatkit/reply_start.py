"""Starts a reply, or lets a waiting one go on, and gets ready to tell of it."""

from dataclasses import replace

from minutebook_events.chat.commands import GiveInput
from minutebook_events.chat.decide import require_owned_chat
from minutebook_events.chat.evolve import evolve
from minutebook_events.chat.state import Chat
from minutebook_gateway.core.ids import RequestIds
from minutebook_gateway.core.turn_request import TurnRequest
from minutebook_gateway.core.turns import Turn
from minutebook_gateway.doors.chatkit import commands
from minutebook_gateway.doors.chatkit.item import ThreadItems
from minutebook_gateway.doors.chatkit.reply_stream import ReplyStream
from minutebook_gateway.doors.chatkit.requests import InferenceOptions
from minutebook_gateway.doors.chatkit.stream_encoder import StreamEncoder
from minutebook_gateway.doors.chatkit.thread import items_of
from minutebook_gateway.web.request import GatewayRequest
from minutebook_log.live.cursor import FeedCursor, StreamPosition


async def turn_request_for(request: GatewayRequest, chat_id: str, options: InferenceOptions) -> TurnRequest:
    toolsets = await request.gateway.turns.agendas.toolsets()
    return commands.turn_request_with_tools(
        chat_id, options, toolsets, request.gateway.settings.chatkit, request.user.person
    )


async def start_reply_stream(
    request: GatewayRequest, turn_request: TurnRequest, ids: RequestIds, known: ThreadItems
) -> ReplyStream:
    turn = await request.gateway.turns.start(request.actor, turn_request, ids)
    if ids.fingerprint:  # It may be a twin's, and well under way.
        return await _from_its_start(request, turn)
    chat = await request.gateway.chat_reader.from_the_log(turn.chat_id, request.actor)
    return _stream(request, chat, turn, known)


async def repeat_reply_stream(request: GatewayRequest, chat_id: str, ids: RequestIds) -> ReplyStream | None:
    """For a retry under an idempotency key."""
    turn = await request.gateway.turns.earlier(request.actor, chat_id, ids)
    return await _from_its_start(request, turn) if turn else None


async def _from_its_start(request: GatewayRequest, turn: Turn) -> ReplyStream:
    log, chat = request.gateway.log, None
    async for batch in log.record.read(log.chats.subject(turn.chat_id)):
        for stored in (each for each in batch if each.sequence < turn.cursor.record.sequence):
            entry = await log.record.entry(stored)
            chat = evolve(chat, entry.events, entry.envelope.time)
    chat = require_owned_chat(chat, request.actor)
    reply = chat.messages[turn.first_reply.id]
    return _stream(request, chat, replace(turn, first_reply=reply), items_of(chat.path(reply.parent_id)))


def _stream(request: GatewayRequest, chat: Chat, turn: Turn, known: ThreadItems) -> ReplyStream:
    reply, sent = turn.first_reply, items_of(chat.messages[id] for id in turn.message_ids)
    opening = [{"type": "thread.item.done", "item": item.to_json(chat.id)} for item in sent.values()]
    encoder = StreamEncoder(chat.id, [*chat.path(reply.parent_id), reply], reply.id)
    return ReplyStream(request, chat, turn, encoder, known | sent, opening)


async def resume_reply_stream(
    request: GatewayRequest, chat: Chat, sequence: int, known: ThreadItems, given: GiveInput
) -> ReplyStream:
    """The chat is as it stood at `sequence`, before the input."""
    turn = await request.gateway.turns.rejoin(chat, [given.reply_id])
    await request.gateway.turns.give(request.actor, chat.id, given)
    cursor = FeedCursor(
        StreamPosition(sequence + 1), dict.fromkeys(chat.reply(given.reply_id).streaming, StreamPosition())
    )
    encoder = StreamEncoder(chat.id, chat.path(chat.head), given.reply_id, answered=given.step_id)
    return ReplyStream(request, chat, replace(turn, cursor=cursor), encoder, known)
