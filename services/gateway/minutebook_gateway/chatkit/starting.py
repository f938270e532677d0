"""Starts a reply, or lets a waiting one go on, and gets ready to tell of it."""

from dataclasses import replace

from minutebook_events.chat.commands import GiveInput
from minutebook_events.chat.state import Chat
from minutebook_gateway.chatkit import asking
from minutebook_gateway.chatkit.item import Items
from minutebook_gateway.chatkit.narrator import Narrator
from minutebook_gateway.chatkit.requests import InferenceOptions
from minutebook_gateway.chatkit.streaming import ReplyStream
from minutebook_gateway.chatkit.thread import items_of
from minutebook_gateway.core.ask import Ask
from minutebook_gateway.core.ids import Ids
from minutebook_gateway.web.call import Call
from minutebook_log.cursor import Cursor, Mark


async def ask_for(call: Call, chat_id: str, options: InferenceOptions) -> Ask:
    toolsets = await call.gateway.turns.agendas.toolsets()
    return asking.ask_with_tools(chat_id, options, toolsets, call.gateway.settings.chatkit, call.user.person)


async def started(call: Call, ask: Ask, known: Items) -> ReplyStream:
    turn = await call.gateway.turns.start(call.actor, ask, Ids())
    chat, reply = await call.gateway.reading.from_the_log(turn.chat_id, call.actor), turn.first_reply
    sent = items_of(chat.messages[id] for id in turn.message_ids)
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
