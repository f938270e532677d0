"""Reads that show every acknowledged write: ask the log where it ends, then wait for the views to get there."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from minutebook_events.chat.decide import visible
from minutebook_events.chat.state import Chat, Message
from minutebook_events.envelope import Actor
from minutebook_events.tool_run import ToolRun
from minutebook_log import Log
from minutebook_log.cursor import Cursor, Mark
from minutebook_views.listing import Listing
from minutebook_views.queries import Views
from minutebook_views.tables import ActiveReply


class Reading:
    def __init__(self, log: Log, views: Views) -> None:
        self._log, self._views, self._record = log, views, log.record.stream

    async def chat(self, chat_id: str, actor: Actor) -> tuple[Chat, Cursor]:
        """The chat, with the text so far of its running replies, and the cursor that goes on from there."""
        last = await self._record.last_sequence(self._log.chats.subject(chat_id))
        stored, sequence = await self._views.chat(chat_id, as_of=last)
        chat, cursor = visible(stored, actor), Cursor(Mark(sequence + 1))
        for reply_id in chat.active:
            chat.messages[reply_id] = await self.so_far(chat, reply_id, cursor)
        return chat, cursor

    async def from_the_log(self, chat_id: str, actor: Actor) -> Chat:
        """The chat as recorded, which needs no Postgres."""
        return visible((await self._log.chats.load(chat_id)).state, actor)

    async def so_far(self, chat: Chat, reply_id: str, cursor: Cursor | None = None) -> Message:
        """A reply with whatever its running steps have said or shown. The cursor is moved past that."""
        message, reply = chat.messages[reply_id], chat.reply(reply_id)
        parts = message.parts
        for step_id in reply.streaming:
            run_log = await self._log.deltas.of(chat.id, step_id)
            run = await run_log.catch_up()
            if cursor:
                cursor.steps[step_id] = Mark(run_log.sequence + 1)
            if reply.running is None:
                parts += ToolRun(run.events).parts
            elif reply.running.purpose == "answer":
                parts += run.parts
        return message.model_copy(update={"parts": parts})

    @asynccontextmanager
    async def listing(self, actor: Actor) -> AsyncIterator[Listing]:
        async with self._views.listing(actor.id, as_of=await self._record.last_sequence()) as listing:
            yield listing

    async def active_replies(self, actor: Actor) -> Sequence[ActiveReply]:
        return await self._views.active_replies(actor.id, as_of=await self._record.last_sequence())
