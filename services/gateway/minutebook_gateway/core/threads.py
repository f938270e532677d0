"""Finds the chat whose path a stateless call resends. Where none is found in time, the call is a chat of its own."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from cachetools import LRUCache

from minutebook_events.base import Value
from minutebook_events.chat.commands import CreateChat
from minutebook_events.chat.events import Thread
from minutebook_events.chat.threads import Resent, mark_of
from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal
from minutebook_gateway.core.ask import Ask
from minutebook_gateway.core.ids import Ids
from minutebook_log import Log
from minutebook_log.counters import Counters
from minutebook_log.service import aside_if_large
from minutebook_views.queries import Views
from minutebook_views.retries import chat_with_reply

_ANSWERS_TRIED = 16
_VIEWS_WAIT = 1.0


class _Joint(NamedTuple):
    """The request's first `through` messages are the path to this reply."""

    chat_id: str
    reply_id: str
    through: int


class _Choice(Value):
    """Where the first try under an idempotency key went. With no `joint`, it was a chat of its own."""

    joint: _Joint | None


class Threads:
    def __init__(self, log: Log, views: Views, replicas: int) -> None:
        self._log, self._views = log, views
        self._choices = Counters(log.bus, "choices", _Choice, life=0, replicas=replicas)
        self._asked_here: LRUCache[str, tuple[str, str]] = LRUCache(16_384)

    async def placed(self, actor: Actor, ask: Ask, ids: Ids) -> Ask:
        """The same ask, as the next turn of a chat if it is one."""
        if not isinstance(chat := ask.chat, CreateChat):
            return ask
        ask = replace(ask, person=actor.person or ask.person)
        resent = await aside_if_large(ask.size, Resent, ask.drafts, actor.id, ask.person, chat.door)
        joint, thread = await self._find(resent, ask.size)
        if ids.fingerprint and (chosen := await self._chosen_once(joint, resent, ids)) != joint:
            joint, thread = chosen, chosen and await self._thread(resent, chosen, ask.size)
        if joint:  # Without a thread, the key is another request's, and the chat will say so.
            drafts = ask.drafts[joint.through :] if thread else ()
            extras, pending = chat.extras | ask.extras, min(ask.pending, len(drafts))
            ask = replace(ask, chat=joint.chat_id, parent=joint.reply_id, drafts=drafts, extras=extras, pending=pending)
        self._asked_here[resent.mark] = ask.chat_id, ask.reply_id(ids)
        return replace(ask, thread=thread or Thread(mark=resent.mark))

    async def chosen_chat(self, ids: Ids) -> str | None:
        """The chat that a call under this idempotency key was threaded onto, if it was."""
        if choice := (await self._choices.get(ids.make("key")))[0]:
            return choice.joint.chat_id if choice.joint else None
        return await self._chat_in_the_views(ids, as_of=0)

    async def _find(self, resent: Resent, size: int) -> tuple[_Joint | None, Thread | None]:
        if not resent.answers:
            return None, None
        last = resent.answers[-1]
        asked = self._asked_here.get(last.asked)
        with suppress(Refusal):
            if asked and (thread := await self._thread(resent, joint := _Joint(*asked, last.through), size)):
                return joint, thread
            for joint in await self._in_the_views(resent):
                if thread := await self._thread(resent, joint, size):
                    return joint, thread
        return None, None

    async def _in_the_views(self, resent: Resent) -> list[_Joint]:
        """The longest first."""
        counts = {answer.mark: answer.through for answer in resent.answers[-_ANSWERS_TRIED:]}
        if self._has_views:
            with suppress(TimeoutError):
                async with asyncio.timeout(_VIEWS_WAIT):
                    last = await self._log.record.stream.last_sequence()
                    found = await self._views.threads(list(counts), as_of=last)
                    joints = (_Joint(chat_id, reply_id, counts[mark]) for mark, chat_id, reply_id in found)
                    return sorted(joints, key=lambda joint: -joint.through)
        return []

    async def _thread(self, resent: Resent, joint: _Joint, size: int) -> Thread | None:
        chat = (await self._log.chats.load(joint.chat_id)).state
        if chat is None:
            return None
        return await aside_if_large(size, resent.going_on_from, chat, joint.reply_id, joint.through)

    async def _chosen_once(self, joint: _Joint | None, resent: Resent, ids: Ids) -> _Joint | None:
        """Every try under one idempotency key must go to the same chat, so the first one's choice stands."""

        async def first(choice: _Choice | None) -> _Choice | None:
            if choice or not resent.answers:
                return choice
            return await self._recorded_choice(resent, ids) or _Choice(joint=joint)

        choice = await self._choices.change(ids.make("key"), first)
        return choice.joint if choice else None

    async def _recorded_choice(self, resent: Resent, ids: Ids) -> _Choice | None:
        """The bucket is in no backup, and the key may be older than it. The record still shows where the call went."""
        stream, chats = self._log.record.stream, self._log.chats
        if await stream.last_sequence(chats.subject(ids.make("chat"))):
            return _Choice(joint=None)
        chat_id = await self._chat_in_the_views(ids, as_of=await stream.last_sequence())
        chat = (await chats.load(chat_id)).state if chat_id else None
        if chat is None or ids.make("reply") not in chat.messages:
            return None
        counts = {answer.mark: answer.through for answer in resent.answers}
        before = next((each for each in reversed(chat.path(ids.make("reply"))[:-1]) if each.reply), None)
        return _Choice(joint=_Joint(chat.id, before.id, counts.get(mark_of(before) or "", 0))) if before else None

    async def _chat_in_the_views(self, ids: Ids, *, as_of: int) -> str | None:
        if self._has_views:
            with suppress(TimeoutError, Refusal):
                async with asyncio.timeout(_VIEWS_WAIT):
                    return await chat_with_reply(self._views, ids.make("reply"), as_of=as_of)
        return None

    @property
    def _has_views(self) -> bool:
        return any(projector.state == "ready" for projector in self._log.roster.present("projector"))
