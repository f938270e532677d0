"""A replay as JSON, the same for the command and the API. It is written piece by piece, never held whole."""

from collections.abc import AsyncGenerator

from pydantic_core import to_json

from minutebook_audit.replay.pace import played
from minutebook_audit.replay.timeline import Past, Point, after, moments
from minutebook_events.base import JsonObject
from minutebook_events.chat.events import CompletionEnded
from minutebook_events.chat.state import Chat


async def whole(past: Past, until: Point) -> AsyncGenerator[bytes]:
    """`events`, and the `chat` as they leave it: null before its first event, and once it has been erased."""
    chat: Chat | None = None
    yield b'{"chat_id":%b,"events":[' % to_json(past.chat_id)
    async for moment in moments(past, until):
        chat = after(chat, moment)
        yield (b"\n" if moment.number == 1 else b",\n") + to_json(moment.as_json())
    standing = chat and chat.model_dump(mode="json", exclude={"messages"}) | {"messages": list(chat.messages.values())}
    yield b'\n],"chat":%b}\n' % to_json(standing)


async def live(past: Past, until: Point, speed: float) -> AsyncGenerator[JsonObject]:
    """The events, with each completion's claims and output played before its outcome."""
    async for moment in moments(past, until):
        if isinstance(ended := moment.event, CompletionEnded):
            async for at, event in played(past, ended, speed):
                place = {"reply_id": ended.reply_id, "completion_id": ended.completion_id}
                yield {"time": at, "type": event.type, "event": event.model_dump(mode="json", exclude={"type"}) | place}
        yield moment.as_json()
