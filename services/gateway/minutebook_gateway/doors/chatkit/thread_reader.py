"""Reads a thread from the log, which holds every write that has been acknowledged."""

from minutebook_events.chat.decide import require_undeleted_chat
from minutebook_events.chat.state import Chat
from minutebook_events.envelope import Actor
from minutebook_gateway.core.gateway import Gateway
from minutebook_gateway.core.library import size_of
from minutebook_gateway.doors.chatkit.item import ThreadItems
from minutebook_gateway.doors.chatkit.live_steps import LiveSteps
from minutebook_gateway.doors.chatkit.thread import items_of
from minutebook_runtime.concurrency import in_thread_if_large


async def thread_chat(gateway: Gateway, thread_id: str, actor: Actor) -> tuple[Chat, int]:
    """The chat, and the sequence of its last entry."""
    loaded = await gateway.log.chats.load(thread_id)
    return require_undeleted_chat(loaded.state, actor), loaded.sequence


async def thread_items(gateway: Gateway, chat: Chat) -> ThreadItems:
    """With whatever its running replies have said so far."""
    live_steps = LiveSteps()
    for step_id in (step_id for reply_id in chat.active for step_id in chat.reply(reply_id).streaming):
        for event in (await (await gateway.log.deltas.of(chat.id, step_id)).catch_up()).events:
            live_steps[step_id].add(event)
    return await in_thread_if_large(size_of(chat), items_of, chat.path(chat.head), live_steps)
