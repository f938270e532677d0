"""Lets someone into a chat's past, and records that they looked."""

from contextlib import aclosing
from typing import Literal

from minutebook_audit.looks import Slips, look
from minutebook_audit.replay.timeline import Past, Point, after, moments
from minutebook_events.audit.looks import Who
from minutebook_events.chat.events import ChatCreated
from minutebook_events.chat.redaction import Redaction
from minutebook_events.chat.state import Chat
from minutebook_events.envelope import Unreadable
from minutebook_events.errors import Refusal
from minutebook_log import Log


async def open_chat(
    log: Log, who: Who, chat_id: str, how: Literal["replay", "rerun"], reason: str | None, slips: Slips | None = None
) -> Past:
    """An erased chat opens too: its envelopes and its tombstone are still there to be read."""
    first = await log.record.stream.first(log.chats.subject(chat_id))
    match (await log.record.entry(first)).events[0] if first else None:
        case ChatCreated(owner=owner) | Unreadable(clear={"owner": owner}):
            await look(log, who, chat_id, owner, how=how, reason=reason, slips=slips)
        case _:
            raise Refusal("not_found", "There is no such chat.")
    chat = (await log.chats.load(chat_id)).state if who.actor.kind == "account" else None
    if chat and chat.owner == who.actor.id:
        return Past(log, chat_id, Redaction.for_chat(chat), may_see_settings=who.has("auditor", "admin"))
    return Past(log, chat_id)


async def readable(past: Past, until: Point = None) -> Chat:
    chat: Chat | None = None
    async with aclosing(moments(past, until)) as told:
        async for moment in told:
            chat = after(chat, moment)
    if chat is None:
        raise Refusal("not_found", "Nothing of this chat can be read at that point.")
    return chat
