"""Reads the output so far of running replies. Functions take a chat, not an id, so callers pass `ChatAccess` first."""

from collections.abc import Iterable, Sequence

from minutebook_events.chat.state import Chat, Message
from minutebook_events.progress import Progress
from minutebook_events.tool_run import ToolRun
from minutebook_log import Log
from minutebook_log.live.cursor import FeedCursor, StreamPosition
from minutebook_log.live.feed import ChatFeed


class LiveReplies:
    def __init__(self, log: Log) -> None:
        self._log = log

    def feed(self, chat: Chat, start: FeedCursor, *, with_deltas: bool = True) -> ChatFeed:
        return self._log.feed(chat.id, start, with_deltas=with_deltas)

    async def fill_in(self, chat: Chat, sequence: int) -> FeedCursor:
        """Writes the text so far into a private copy of a chat, and gives the cursor that goes on from there."""
        cursor = cursor_after(chat, sequence, ())
        for reply_id in chat.active:
            chat.messages[reply_id] = await self.so_far(chat, reply_id, cursor)
        return cursor

    async def so_far(self, chat: Chat, reply_id: str, cursor: FeedCursor | None = None) -> Message:
        """A reply with whatever its running steps have said or shown. The cursor is moved past that."""
        message, reply = chat.messages[reply_id], chat.reply(reply_id)
        parts = message.parts
        for step_id in reply.streaming:
            run_log = await self._log.deltas.of(chat.id, step_id)
            run = await run_log.catch_up()
            if cursor:
                cursor.steps[step_id] = StreamPosition(run_log.sequence + 1)
            if reply.running is None:
                parts += ToolRun(run.events).parts
            elif reply.running.purpose == "answer":
                parts += run.parts
        return message.model_copy(update={"parts": parts})

    async def checked_so_far(self, chat: Chat, reply_id: str) -> Message:
        """Returns the output so far, for an API that cannot retract it: empty until the output guardrails have passed
        it.
        """
        if chat.reply(reply_id).is_unchecked:
            return chat.messages[reply_id].model_copy(update={"parts": ()})
        return await self.so_far(chat, reply_id)

    async def progress(self, chat: Chat) -> dict[str, Sequence[Progress]]:
        """The events so far of each step that is streaming."""
        step_ids = [step_id for reply_id in chat.active for step_id in chat.reply(reply_id).streaming]
        return {id: (await (await self._log.deltas.of(chat.id, id)).catch_up()).events for id in step_ids}

    async def has_begun(self, chat: Chat, reply_id: str) -> bool:
        """Whether the reply's first completion has deltas. It has none while queued, or once they have aged out."""
        return await (await self._log.deltas.of(chat.id, chat.reply(reply_id).completions[0].id)).is_begun()

    async def has_aged_out(self, chat: Chat, reply_id: str) -> bool:
        return chat.reply(reply_id).completions[0].outcome is not None and not await self.has_begun(chat, reply_id)


def cursor_after(chat: Chat, sequence: int, reply_ids: Iterable[str]) -> FeedCursor:
    """Returns a cursor just past this entry, and at the start of each step that these replies are streaming."""
    steps = {step_id: StreamPosition() for reply_id in reply_ids for step_id in chat.reply(reply_id).streaming}
    return FeedCursor(StreamPosition(sequence + 1), steps)
