"""Follows a reply on the log, and writes what becomes of the thread to the client."""

import asyncio
import time
from collections.abc import AsyncGenerator, Iterable, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass

from litestar.types import ASGIApp

from minutebook_events.base import JsonObject
from minutebook_events.chat.filing import ChatTitled
from minutebook_events.chat.state import Chat
from minutebook_gateway.chatkit.item import Items
from minutebook_gateway.chatkit.links import with_urls
from minutebook_gateway.chatkit.narrator import Narrator, error_event
from minutebook_gateway.chatkit.thread import thread_of
from minutebook_gateway.core.turns import Turn
from minutebook_gateway.web.answering import on_the_line
from minutebook_gateway.web.call import Call
from minutebook_gateway.web.errors import problem_of
from minutebook_gateway.web.wire import Wire, frame
from minutebook_log import cursor

_THOUGHT_INTERVAL = 1.0
_TITLE_WAIT = 10.0


@dataclass
class ReplyStream:
    """`known` is what the client will have once it has read the `opening`."""

    call: Call
    chat: Chat
    turn: Turn
    narrator: Narrator
    known: Items
    opening: Sequence[JsonObject] = ()

    def respond(self) -> ASGIApp:
        allow_cancel = self.call.gateway.settings.chatkit.allow_cancel
        can_come_back = bool(self.call.headers.get("idempotency-key"))
        return on_the_line(self.call, self.turn, self._write, hang_up_cancels=allow_cancel and not can_come_back)

    async def events(self) -> AsyncGenerator[list[JsonObject]]:
        """Until the reply ends or waits for the client. An empty batch marks a quiet second."""
        options = {"allow_cancel": self.call.gateway.settings.chatkit.allow_cancel}
        yield [*self.opening, {"type": "stream_options", "stream_options": options}, *self.narrator.begin(self.known)]
        thoughts_due = time.monotonic() + _THOUGHT_INTERVAL
        async with aclosing(self.call.gateway.log.feed(self.chat.id, self.turn.cursor).batches()) as feed:
            async for batch in feed:
                if with_thoughts := time.monotonic() >= thoughts_due:
                    thoughts_due = time.monotonic() + _THOUGHT_INTERVAL
                yield [*self.narrator.tell(batch, with_thoughts=with_thoughts), *self._titles(batch)]
                if self.narrator.is_over:
                    break
            yield list(self.narrator.end())
            yield await self._title_to_come(feed)

    async def _write(self, wire: Wire) -> None:
        last_words = []
        try:
            async with aclosing(self.events()) as batches:
                async for events in batches:
                    await wire.stream([frame(await with_urls(self.call, self.chat.id, event)) for event in events])
        except Exception as error:
            if not wire.streaming:
                raise
            last_words = [frame(error_event(problem_of(self.call, error), allow_retry=True))]
        await wire.stream(last_words, last=True)

    async def _title_to_come(self, feed: AsyncGenerator[list[cursor.Item]]) -> list[JsonObject]:
        """A title that takes longer is there on reload."""
        events: list[JsonObject] = []
        with suppress(TimeoutError):
            async with asyncio.timeout(_TITLE_WAIT):
                while self.narrator.reply.status != "active" and self.narrator.reply.is_busy:
                    batch = await anext(feed)
                    events += [*self.narrator.tell(batch), *self._titles(batch)]
        return events

    def _titles(self, batch: Iterable[cursor.Item]) -> Iterable[JsonObject]:
        for title in (each.event.title for each in batch if isinstance(each.event, ChatTitled)):
            thread = thread_of(self.chat.model_copy(update={"title": title}), self.call.gateway.settings.chatkit)
            yield {"type": "thread.updated", "thread": thread}
