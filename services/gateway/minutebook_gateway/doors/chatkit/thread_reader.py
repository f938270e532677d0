"""A thread's items, as they are now."""

from minutebook_events.chat.state import Chat
from minutebook_gateway.core.chats.library import size_of
from minutebook_gateway.core.gateway import Gateway
from minutebook_gateway.doors.chatkit.item import ThreadItems
from minutebook_gateway.doors.chatkit.live_steps import LiveSteps
from minutebook_gateway.doors.chatkit.thread import items_of
from minutebook_runtime.concurrency import in_thread_if_large


async def thread_items(gateway: Gateway, chat: Chat) -> ThreadItems:
    """Returns the thread's items, including the output so far of its running replies."""
    live_steps = LiveSteps()
    for step_id, events in (await gateway.live.progress(chat)).items():
        for event in events:
            live_steps[step_id].add(event)
    return await in_thread_if_large(size_of(chat), items_of, chat.path(chat.head), live_steps)
