"""A chat's log and live deltas, as server-sent events."""

from contextlib import aclosing
from typing import Annotated

from litestar import get
from litestar.params import FromPath, FromQuery, HeaderParameter
from litestar.types import ASGIApp, Receive, Scope, Send

from minutebook_events.chat.redaction import Redaction
from minutebook_events.chat.state import Chat
from minutebook_events.errors import Refusal
from minutebook_events.tool_progress import ToolProgress
from minutebook_gateway.web.errors import problem_of
from minutebook_gateway.web.request import GatewayRequest
from minutebook_gateway.web.responder import Responder, sse_frame
from minutebook_log.live.cursor import FeedCursor, FeedItem, step_opened_by
from minutebook_log.live.feed import ChatFeed


@get("/chats/{chat_id:str}/events", media_type="text/event-stream", tags=["Chats"])
async def follow_chat(
    request: GatewayRequest,
    chat_id: FromPath[str],
    last_event_id: Annotated[str | None, HeaderParameter(name="Last-Event-ID")] = None,
    cursor: FromQuery[str | None] = None,
    follow: FromQuery[bool] = True,
    deltas: FromQuery[bool] = True,
) -> ASGIApp:
    """Every event of the chat, from its start or from a cursor. `follow=false` ends at the present."""
    chat, sequence = await request.gateway.chats.load_with_sequence(chat_id, request.actor, even_deleted=True)
    given = last_event_id or cursor
    start = FeedCursor.parse(given) if given else FeedCursor()
    if start.record.sequence > sequence + 1:
        message = "The cursor is past the end of this chat, as after a restore. Read the chat again."
        raise Refusal("events_expired", message, param="cursor")
    frames = _EventEncoder(chat, start)
    feed = request.gateway.live.feed(chat, start, with_deltas=deltas)

    async def respond(_: Scope, receive: Receive, send: Send) -> None:
        responder = Responder(receive, send, {})
        await responder.serve(_write(request, responder, feed, frames, follow))

    return respond


async def _write(
    request: GatewayRequest, responder: Responder, feed: ChatFeed, frames: "_EventEncoder", follow: bool
) -> None:
    gateway, error_frames = request.gateway, []
    await responder.stream(())
    try:
        async with aclosing(feed.batches(follow=follow)) as batches:
            async for batch in batches:
                if request.user.has_expired or (follow and gateway.stopping.is_set()):
                    break
                await responder.stream(map(frames.of, batch))
    except Exception as error:
        error_frames = [sse_frame({"error": problem_of(request, error)}, event="error")]
    await responder.stream(error_frames, last=True)


class _EventEncoder:
    def __init__(self, chat: Chat, cursor: FeedCursor) -> None:
        self._cursor = cursor
        replies = ((message.id, message.reply) for message in chat.messages.values() if message.reply)
        self._reply_ids = {
            step_id: id for id, reply in replies for step_id in reply.followed if step_id in cursor.steps
        }
        self._redaction = Redaction.for_chat(chat)
        cursor.steps = {id: mark for id, mark in cursor.steps.items() if id in self._reply_ids}

    def of(self, item: FeedItem) -> bytes:
        self._cursor.advance(item)
        event = self._redaction.of(item.event)
        name, data = type(event).__name__, event.model_dump(mode="json")
        if step_id := step_opened_by(event):
            self._reply_ids[step_id] = data["reply_id"]
        if item.step_id is None:
            data |= {"envelope": item.envelope}
        elif (reply_id := self._reply_ids[item.step_id]) in self._redaction.retracted:
            return b""
        else:
            data |= {
                "reply_id": reply_id,
                "step_id" if isinstance(event, ToolProgress) else "completion_id": item.step_id,
            }
        return sse_frame({"type": name} | data, event=name, id=str(self._cursor))
