"""Finds the chat whose path a stateless call resends. Where none is found in time, the call is a chat of its own."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from cachetools import LRUCache

from minutebook_events.base import Value
from minutebook_events.chat.commands import CreateChat
from minutebook_events.chat.events import Thread
from minutebook_events.chat.resend_matching import ResentHistory, thread_mark_of
from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal
from minutebook_gateway.core.chats.access import ChatAccess
from minutebook_gateway.core.ids import RequestIds
from minutebook_gateway.core.turn_request import TurnRequest
from minutebook_log import Log
from minutebook_log.nats.key_value import KeyValueBucket
from minutebook_runtime.concurrency import in_thread_if_large
from minutebook_views.queries import Views
from minutebook_views.retries import chat_with_reply

_ANSWERS_TRIED = 16
_VIEWS_WAIT = 1.0


class _Match(NamedTuple):
    """The request's first `through` messages are the path to this reply."""

    chat_id: str
    reply_id: str
    through: int


class _Choice(Value):
    """Where the first attempt under an idempotency key was stored. With no `joint`, it became a chat of its own."""

    joint: _Match | None


class ThreadMatcher:
    def __init__(self, log: Log, views: Views, chats: ChatAccess, replicas: int) -> None:
        self._log, self._views, self._chats = log, views, chats
        self._choices = KeyValueBucket(log.bus, "choices", _Choice, life=0, replicas=replicas)
        self._asked_here: LRUCache[str, tuple[str, str]] = LRUCache(16_384)

    async def attach_to_thread(self, actor: Actor, turn_request: TurnRequest, ids: RequestIds) -> TurnRequest:
        """Returns the request, rewritten as the next turn of an existing chat if it continues one."""
        if not isinstance(chat := turn_request.chat, CreateChat):
            return turn_request
        turn_request = replace(turn_request, person=actor.person or turn_request.person)
        resent = await in_thread_if_large(
            turn_request.size, ResentHistory, turn_request.drafts, actor.id, turn_request.person, chat.door
        )
        joint, thread = await self._find(actor, resent, turn_request.size)
        if ids.fingerprint and (chosen := await self._chosen_once(actor, joint, resent, ids)) != joint:
            joint, thread = chosen, chosen and await self._thread(actor, resent, chosen, turn_request.size)
        if joint:  # Without a thread, the key is another request's, and the chat will say so.
            drafts = turn_request.drafts[joint.through :] if thread else ()
            extras, pending = chat.extras | turn_request.extras, min(turn_request.provisional_count, len(drafts))
            turn_request = replace(
                turn_request,
                chat=joint.chat_id,
                parent=joint.reply_id,
                drafts=drafts,
                extras=extras,
                provisional_count=pending,
            )
        self._asked_here[resent.mark] = turn_request.chat_id, turn_request.reply_id(ids)
        return replace(turn_request, thread=thread or Thread(mark=resent.mark))

    async def chosen_chat(self, ids: RequestIds) -> str | None:
        """The chat that a call under this idempotency key was threaded onto, if it was."""
        if choice := (await self._choices.get(ids.make("key")))[0]:
            return choice.joint.chat_id if choice.joint else None
        return await self._chat_in_the_views(ids, as_of=0)

    async def _find(self, actor: Actor, resent: ResentHistory, size: int) -> tuple[_Match | None, Thread | None]:
        if not resent.answers:
            return None, None
        last = resent.answers[-1]
        asked = self._asked_here.get(last.asked)
        with suppress(Refusal):
            if asked and (thread := await self._thread(actor, resent, joint := _Match(*asked, last.through), size)):
                return joint, thread
            for joint in await self._in_the_views(resent):
                if thread := await self._thread(actor, resent, joint, size):
                    return joint, thread
        return None, None

    async def _in_the_views(self, resent: ResentHistory) -> list[_Match]:
        """Returns the matches found in the views, the longest first."""
        counts = {answer.mark: answer.through for answer in resent.answers[-_ANSWERS_TRIED:]}
        if self._has_views:
            with suppress(TimeoutError):
                async with asyncio.timeout(_VIEWS_WAIT):
                    last = await self._log.record.head()
                    found = await self._views.threads(list(counts), as_of=last)
                    joints = (_Match(chat_id, reply_id, counts[mark]) for mark, chat_id, reply_id in found)
                    return sorted(joints, key=lambda joint: -joint.through)
        return []

    async def _thread(self, actor: Actor, resent: ResentHistory, joint: _Match, size: int) -> Thread | None:
        chat = await self._chats.load_or_none(joint.chat_id, actor, even_deleted=True)
        if chat is None:
            return None
        return await in_thread_if_large(size, resent.continuing_from, chat, joint.reply_id, joint.through)

    async def _chosen_once(
        self, actor: Actor, joint: _Match | None, resent: ResentHistory, ids: RequestIds
    ) -> _Match | None:
        """Records the choice of chat, so that every attempt under one idempotency key goes to the same one."""

        async def first(choice: _Choice | None) -> _Choice | None:
            if choice or not resent.answers:
                return choice
            return await self._recorded_choice(actor, resent, ids) or _Choice(joint=joint)

        choice = await self._choices.change(ids.make("key"), first)
        return choice.joint if choice else None

    async def _recorded_choice(self, actor: Actor, resent: ResentHistory, ids: RequestIds) -> _Choice | None:
        """Recovers an earlier choice from the record, since the bucket has no backup and may be newer than the key."""
        record = self._log.record
        if await record.head(self._log.chats.subject(ids.make("chat"))):
            return _Choice(joint=None)
        chat_id = await self._chat_in_the_views(ids, as_of=await record.head())
        chat = await self._chats.load_or_none(chat_id, actor, even_deleted=True)
        if chat is None or ids.make("reply") not in chat.messages:
            return None
        counts = {answer.mark: answer.through for answer in resent.answers}
        before = next((each for each in reversed(chat.path(ids.make("reply"))[:-1]) if each.reply), None)
        return (
            _Choice(joint=_Match(chat.id, before.id, counts.get(thread_mark_of(before) or "", 0))) if before else None
        )

    async def _chat_in_the_views(self, ids: RequestIds, *, as_of: int) -> str | None:
        if self._has_views:
            with suppress(TimeoutError, Refusal):
                async with asyncio.timeout(_VIEWS_WAIT):
                    return await chat_with_reply(self._views, ids.make("reply"), as_of=as_of)
        return None

    @property
    def _has_views(self) -> bool:
        return any(projector.state == "ready" for projector in self._log.roster.present("projector"))
