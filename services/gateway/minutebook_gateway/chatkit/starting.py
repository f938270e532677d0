"""Starts a reply, or lets a waiting one go on, and gets ready to tell of it."""

from dataclasses import replace

from minutebook_events.chat.commands import GiveInput
from minutebook_events.chat.decide import visible
from minutebook_events.chat.evolve import evolve
from minutebook_events.chat.state import Chat
from minutebook_gateway.chatkit import asking
from minutebook_gateway.chatkit.item import Items
from minutebook_gateway.chatkit.narrator import Narrator
from minutebook_gateway.chatkit.requests import InferenceOptions
from minutebook_gateway.chatkit.streaming import ReplyStream
from minutebook_gateway.chatkit.thread import items_of
from minutebook_gateway.core.ask import Ask
from minutebook_gateway.core.ids import Ids
from minutebook_gateway.core.turns import Turn
from minutebook_gateway.web.call import Call
from minutebook_log.cursor import Cursor, Mark


async def ask_for(call: Call, chat_id: str, options: InferenceOptions) -> Ask:
    toolsets = await call.gateway.turns.agendas.toolsets()
    return asking.ask_with_tools(chat_id, options, toolsets, call.gateway.settings.chatkit, call.user.person)


async def started(call: Call, ask: Ask, ids: Ids, known: Items) -> ReplyStream:
    turn = await call.gateway.turns.start(call.actor, ask, ids)
    if ids.fingerprint:  # It may be a twin's, and well under way.
        return await _from_its_start(call, turn)
    chat = await call.gateway.reading.from_the_log(turn.chat_id, call.actor)
    return _stream(call, chat, turn, known)


async def repeated(call: Call, chat_id: str, ids: Ids) -> ReplyStream | None:
    """For a retry under an idempotency key."""
    turn = await call.gateway.turns.earlier(call.actor, chat_id, ids)
    return await _from_its_start(call, turn) if turn else None


async def _from_its_start(call: Call, turn: Turn) -> ReplyStream:
    log, chat = call.gateway.log, None
    async for batch in log.record.stream.read(log.chats.subject(turn.chat_id)):
        for stored in (each for each in batch if each.sequence < turn.cursor.record.sequence):
            entry = await log.record.entry(stored)
            chat = evolve(chat, entry.events, entry.envelope.time)
    chat = visible(chat, call.actor)
    reply = chat.messages[turn.first_reply.id]
    return _stream(call, chat, replace(turn, first_reply=reply), items_of(chat.path(reply.parent_id)))


def _stream(call: Call, chat: Chat, turn: Turn, known: Items) -> ReplyStream:
    reply, sent = turn.first_reply, items_of(chat.messages[id] for id in turn.message_ids)
    opening = [{"type": "thread.item.done", "item": item.on_the_wire(chat.id)} for item in sent.values()]
    narrator = Narrator(chat.id, [*chat.path(reply.parent_id), reply], reply.id)
    return ReplyStream(call, chat, turn, narrator, known | sent, opening)


async def resumed(call: Call, chat: Chat, sequence: int, known: Items, given: GiveInput) -> ReplyStream:
    """The chat is as it stood at `sequence`, before the input."""
    turn = await call.gateway.turns.rejoin(chat, [given.reply_id])
    await call.gateway.turns.give(call.actor, chat.id, given)
    cursor = Cursor(Mark(sequence + 1), dict.fromkeys(chat.reply(given.reply_id).streaming, Mark()))
    narrator = Narrator(chat.id, chat.path(chat.head), given.reply_id, answered=given.step_id)
    return ReplyStream(call, chat, replace(turn, cursor=cursor), narrator, known)
