"""Finds the chat whose path a stateless call resends. Where none is found in time, the call is a chat of its own."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from cachetools import LRUCache
from pydantic import TypeAdapter

from minutebook_events.chat.commands import CreateChat
from minutebook_events.chat.events import Thread
from minutebook_events.chat.threads import Resent
from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal
from minutebook_gateway.core.ask import Ask
from minutebook_gateway.core.ids import Ids
from minutebook_log import Log
from minutebook_log.service import aside_if_large
from minutebook_log.stream import Conflict, Stream
from minutebook_views.queries import Views

_ANSWERS_TRIED = 16
_VIEWS_WAIT = 1.0


class _Joint(NamedTuple):
    """The request's first `through` messages are the path to this reply."""

    chat_id: str
    reply_id: str
    through: int


_CHOICE = TypeAdapter[_Joint | None](_Joint | None)


class Threads:
    def __init__(self, log: Log, views: Views) -> None:
        self._log, self._views, self._choices = log, views, Stream(log.bus, "deltas")
        self._asked_here: LRUCache[str, tuple[str, str]] = LRUCache(16_384)

    async def placed(self, actor: Actor, ask: Ask, ids: Ids) -> Ask:
        """The same ask, as the next turn of a chat if it is one."""
        if not isinstance(chat := ask.chat, CreateChat):
            return ask
        ask = replace(ask, person=actor.person or ask.person)
        resent = await aside_if_large(ask.size, Resent, ask.drafts, actor.id, ask.person, chat.door)
        joint, thread = await self._find(resent, ask.size)
        if ids.fingerprint and (chosen := await self._chosen_once(joint, ids)) != joint:
            joint, thread = chosen, chosen and await self._thread(resent, chosen, ask.size)
        if joint:  # Without a thread, the key is another request's, and the chat will say so.
            drafts = ask.drafts[joint.through :] if thread else ()
            extras, pending = chat.extras | ask.extras, min(ask.pending, len(drafts))
            ask = replace(ask, chat=joint.chat_id, parent=joint.reply_id, drafts=drafts, extras=extras, pending=pending)
        self._asked_here[resent.mark] = ask.chat_id, ask.reply_id(ids)
        return replace(ask, thread=thread or Thread(mark=resent.mark))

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
        if any(projector.state == "ready" for projector in self._log.roster.present("projector")):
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

    async def _chosen_once(self, joint: _Joint | None, ids: Ids) -> _Joint | None:
        """Every try under one idempotency key must go to the same chat, so the first one's choice stands."""
        subject = f"choice.{ids.make('key')}"
        try:
            await self._choices.append(subject, _CHOICE.dump_json(joint), after=0)
        except Conflict:
            if stored := await self._choices.last(subject):
                return _CHOICE.validate_json(stored.data)
        return joint
