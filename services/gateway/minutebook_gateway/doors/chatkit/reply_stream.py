"""Follows a reply on the log, and writes what becomes of the thread to the client."""

import asyncio
import time
from collections.abc import AsyncGenerator, Iterable, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass

from litestar.types import ASGIApp

from minutebook_events.base import JsonObject
from minutebook_events.chat.metadata import ChatTitled
from minutebook_events.chat.state import Chat
from minutebook_gateway.core.turn_follower import TurnFollower
from minutebook_gateway.core.turns import Turn
from minutebook_gateway.doors.chatkit.item import ThreadItems
from minutebook_gateway.doors.chatkit.signed_urls import with_urls
from minutebook_gateway.doors.chatkit.stream_encoder import StreamEncoder, error_event
from minutebook_gateway.doors.chatkit.thread import thread_of
from minutebook_gateway.web.errors import problem_of
from minutebook_gateway.web.request import GatewayRequest
from minutebook_gateway.web.responder import Responder, sse_frame
from minutebook_gateway.web.turn_response import while_connected
from minutebook_log.live import cursor

_FALLBACK_WAIT = 2.0
_THOUGHT_INTERVAL = 1.0
_TITLE_WAIT = 10.0


@dataclass
class ReplyStream:
    """The stream of one reply. `known` is the items that the client will have once it has read `opening`."""

    request: GatewayRequest
    chat: Chat
    turn: Turn
    encoder: StreamEncoder
    known: ThreadItems
    opening: Sequence[JsonObject] = ()

    def respond(self) -> ASGIApp:
        allow_cancel = self.request.gateway.settings.chatkit.allow_cancel
        can_come_back = bool(self.request.headers.get("idempotency-key"))
        return while_connected(self.request, self.turn, self._write, hang_up_cancels=allow_cancel and not can_come_back)

    async def events(self) -> AsyncGenerator[list[JsonObject]]:
        """Yields events until the reply ends or waits for the client. An empty batch marks a quiet second."""
        options = {"allow_cancel": self.request.gateway.settings.chatkit.allow_cancel}
        yield [*self.opening, {"type": "stream_options", "stream_options": options}, *self.encoder.begin(self.known)]
        thoughts_due = time.monotonic() + _THOUGHT_INTERVAL
        async with aclosing(self.request.gateway.live.feed(self.chat, self.turn.cursor).batches()) as feed:
            async for batch in feed:
                if with_thoughts := time.monotonic() >= thoughts_due:
                    thoughts_due = time.monotonic() + _THOUGHT_INTERVAL
                yield [*self.encoder.encode(batch, with_thoughts=with_thoughts), *self._titles(batch)]
                if self.encoder.is_over:
                    break
            yield list(self.encoder.end())
            yield await self._title_to_come(feed)

    async def _write(self, responder: Responder) -> None:
        error_frames = []
        try:
            await self._wait_for_the_model()
            async with aclosing(self.events()) as batches:
                async for events in batches:
                    await responder.stream(
                        [sse_frame(await with_urls(self.request, self.chat.id, event)) for event in events]
                    )
        except Exception as error:
            if not responder.streaming:
                raise
            error_frames = [sse_frame(error_event(problem_of(self.request, error), allow_retry=True))]
        await responder.stream(error_frames, last=True)

    async def _wait_for_the_model(self) -> None:
        """If the reply may move to a fallback, waits briefly for its first output, so that the headers can say so."""
        reply = self.turn.first_reply.reply
        if reply and reply.agenda.fallbacks and reply.running:
            with suppress(TimeoutError):
                following = TurnFollower(self.request.gateway, self.turn).batches()
                async with asyncio.timeout(_FALLBACK_WAIT), aclosing(following) as batches:
                    async for batch in batches:
                        if batch:
                            return

    async def _title_to_come(self, feed: AsyncGenerator[list[cursor.FeedItem]]) -> list[JsonObject]:
        """Waits briefly for the title. One that takes longer appears on reload."""
        events: list[JsonObject] = []
        with suppress(TimeoutError):
            async with asyncio.timeout(_TITLE_WAIT):
                while self.encoder.reply.status != "active" and self.encoder.reply.is_busy:
                    batch = await anext(feed)
                    events += [*self.encoder.encode(batch), *self._titles(batch)]
        return events

    def _titles(self, batch: Iterable[cursor.FeedItem]) -> Iterable[JsonObject]:
        for title in (each.event.title for each in batch if isinstance(each.event, ChatTitled)):
            thread = thread_of(self.chat.model_copy(update={"title": title}), self.request.gateway.settings.chatkit)
            yield {"type": "thread.updated", "thread": thread}
