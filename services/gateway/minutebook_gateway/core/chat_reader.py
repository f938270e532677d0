"""Reads that show every acknowledged write: ask the log where it ends, then wait for the views to get there.

Views that are slow to get there are busy with something large, so a read then waits only for what it needs of them.
"""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from minutebook_events.chat.decide import require_owned_chat
from minutebook_events.chat.state import Chat, Message
from minutebook_events.envelope import Actor
from minutebook_events.tool_run import ToolRun
from minutebook_gateway.core.backlog import ProjectionBacklog
from minutebook_log import Log
from minutebook_log.live.cursor import FeedCursor, StreamPosition
from minutebook_log.record.chats import observer
from minutebook_views.chat_list import ChatListEntry, ChatLister
from minutebook_views.queries import Views, ViewsBehind
from minutebook_views.tables import ActiveReplyRow

_T = TypeVar("_T")
_A_MOMENT = 0.1


class ChatReader:
    def __init__(self, log: Log, views: Views) -> None:
        self._log, self._views, self._record = log, views, log.record
        self._prompt_views, self._backlog = views.with_patience(_A_MOMENT), ProjectionBacklog(self._record)

    async def chat(self, chat_id: str, actor: Actor) -> tuple[Chat, FeedCursor]:
        """The chat, with the text so far of its running replies, and the cursor that goes on from there."""
        stored, sequence = await self._stored(chat_id)
        chat, cursor = require_owned_chat(stored, actor), FeedCursor(StreamPosition(sequence + 1))
        if told := observer.get():
            await told.opened(chat)
        for reply_id in chat.active:
            chat.messages[reply_id] = await self.so_far(chat, reply_id, cursor)
        return chat, cursor

    async def from_the_log(self, chat_id: str, actor: Actor) -> Chat:
        """The chat as recorded, which needs no Postgres."""
        return require_owned_chat((await self._log.chats.load(chat_id)).state, actor)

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

    async def listed(self, actor: Actor, read: Callable[[ChatLister], Awaitable[_T]]) -> _T:
        async def read_from(views: Views, as_of: int) -> _T:
            async with views.listing(actor.id, as_of=as_of) as listing:
                return await read(listing)

        found = await self._of_one_owner(actor.id, read_from)
        if isinstance(found, list) and (told := observer.get()):
            await told.listed(
                actor.id, {row.chat.id: row.chat.created_at for row in found if isinstance(row, ChatListEntry)}
            )
        return found

    async def active_replies(self, actor: Actor) -> Sequence[ActiveReplyRow]:
        return await self._of_one_owner(actor.id, lambda views, as_of: views.active_replies(actor.id, as_of=as_of))

    async def _stored(self, chat_id: str) -> tuple[Chat | None, int]:
        last = await self._record.head(self._log.chats.subject(chat_id))
        try:
            return await self._prompt_views.chat(chat_id, as_of=last)
        except ViewsBehind:
            loaded = await self._log.chats.load(chat_id)
        chat = loaded.state
        return chat and chat.model_copy(update={"messages": dict(chat.messages)}), loaded.sequence

    async def _of_one_owner(self, owner: str, read: Callable[[Views, int], Awaitable[_T]]) -> _T:
        last = await self._record.head()
        try:
            return await read(self._prompt_views, last)
        except ViewsBehind as behind:
            return await read(self._views, await self._backlog.last_of(owner, after=behind.position, until=last))
