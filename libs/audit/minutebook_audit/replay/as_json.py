"""A replay as JSON, the same for the command and the API. It is written piece by piece, never held whole."""

from collections.abc import AsyncGenerator

from pydantic_core import to_json

from minutebook_audit.replay.playback import play_at_pace
from minutebook_audit.replay.timeline import ChatTimeline, TimelinePoint, apply_event, timeline_events
from minutebook_events.base import JsonObject
from minutebook_events.chat.events import CompletionEnded
from minutebook_events.chat.state import Chat


async def replay_document(timeline: ChatTimeline, until: TimelinePoint) -> AsyncGenerator[bytes]:
    """Yields `events`, and the `chat` that results: null before its first event, and once it has been erased."""
    chat: Chat | None = None
    yield b'{"chat_id":%b,"events":[' % to_json(timeline.chat_id)
    async for moment in timeline_events(timeline, until):
        chat = apply_event(chat, moment)
        yield (b"\n" if moment.number == 1 else b",\n") + to_json(moment.as_json())
    final_state = chat and chat.model_dump(mode="json", exclude={"messages"}) | {
        "messages": list(chat.messages.values())
    }
    yield b'\n],"chat":%b}\n' % to_json(final_state)


async def replay_stream(timeline: ChatTimeline, until: TimelinePoint, speed: float) -> AsyncGenerator[JsonObject]:
    """The events, with each completion's claims and output played before its outcome."""
    async for moment in timeline_events(timeline, until):
        if isinstance(ended := moment.event, CompletionEnded):
            async for at, event in play_at_pace(timeline, ended, speed):
                place = {"reply_id": ended.reply_id, "completion_id": ended.completion_id}
                yield {"time": at, "type": event.type, "event": event.model_dump(mode="json", exclude={"type"}) | place}
        yield moment.as_json()
