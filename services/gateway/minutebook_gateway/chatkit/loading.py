"""Reads a thread from the log, which holds every write that has been acknowledged."""

from minutebook_events.chat.decide import present
from minutebook_events.chat.state import Chat
from minutebook_events.envelope import Actor
from minutebook_gateway.chatkit.item import Items
from minutebook_gateway.chatkit.thread import items_of
from minutebook_gateway.chatkit.underway import Underway
from minutebook_gateway.core.gateway import Gateway
from minutebook_gateway.core.library import size_of
from minutebook_log.service import aside_if_large


async def thread_chat(gateway: Gateway, thread_id: str, actor: Actor) -> tuple[Chat, int]:
    """The chat, and the sequence of its last entry."""
    loaded = await gateway.log.chats.load(thread_id)
    return present(loaded.state, actor), loaded.sequence


async def thread_items(gateway: Gateway, chat: Chat) -> Items:
    """With whatever its running replies have said so far."""
    underway = Underway()
    for step_id in (step_id for reply_id in chat.active for step_id in chat.reply(reply_id).streaming):
        for event in (await (await gateway.log.deltas.of(chat.id, step_id)).catch_up()).events:
            underway[step_id].add(event)
    return await aside_if_large(size_of(chat), items_of, chat.path(chat.head), underway)
