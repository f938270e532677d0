"""Chooses the chat of a stateless call: its session's, or that of the last answer that it resends, or a new one."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count

from cachetools import LRUCache

from minutebook_events.base import Value
from minutebook_events.chat.asked_words import title_from
from minutebook_events.chat.commands import CreateChat
from minutebook_events.chat.events import Thread
from minutebook_events.chat.omissions import is_fully_omitted
from minutebook_events.chat.person_names import former_person_in
from minutebook_events.chat.request_source import RequestSource
from minutebook_events.chat.resend_matching import ResentHistory
from minutebook_events.chat.state import Chat
from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal
from minutebook_gateway.core.answer_search import VIEWS_WAIT, AnswerQuery, AnswerSearch, Found
from minutebook_gateway.core.chats.access import ChatAccess
from minutebook_gateway.core.ids import RequestIds
from minutebook_gateway.core.turn_request import TurnRequest
from minutebook_log import Log
from minutebook_log.nats.key_value import KeyValueBucket
from minutebook_runtime.concurrency import in_thread_if_large
from minutebook_views.queries import Views
from minutebook_views.retries import chat_with_reply

MOST_MESSAGES = 20_000
"""A conversation goes on in a new chat once its chat has so many. Every process holds a chat whole."""

_CHOICE_LIFE = 7 * 86_400.0  # NATS has each choice in memory. The views tell an older one.


class _Choice(Value):
    """The chat of the first attempt under an idempotency key."""

    chat_id: str


class ThreadMatcher:
    def __init__(self, log: Log, views: Views, chats: ChatAccess, replicas: int) -> None:
        self._log, self._views, self._chats = log, views, chats
        self._choices = KeyValueBucket(log.bus, "choices", _Choice, life=_CHOICE_LIFE, replicas=replicas)
        self._answers = AnswerSearch(log, views, chats)
        self._closed_chats: LRUCache[str, int] = LRUCache(4096)

    async def attach_to_thread(self, actor: Actor, turn_request: TurnRequest, ids: RequestIds) -> TurnRequest:
        """Returns the request, as the next of an existing chat if it belongs to one."""
        if not isinstance(create := turn_request.chat, CreateChat):
            return turn_request
        size, person = turn_request.size, actor.person or turn_request.person
        turn_request = replace(turn_request, person=person, measured_size=size)
        resent = await in_thread_if_large(size, ResentHistory, turn_request.drafts, actor.id, person, create.door)
        chat, source = await self._chat_for(actor, turn_request, create, resent)
        if ids.fingerprint and (resent.answers or turn_request.session or await self._choice(ids)):
            chat = await self._chosen_once(actor, chat, create, ids)
        placed = partial(replace, turn_request, thread=Thread(mark=resent.marks[-1]), source=source)
        if chat == create.chat_id and not turn_request.session:
            title = create.title or title_from(turn_request.drafts, always=False)
            spare = None if ids.fingerprint else self._log.spare_chats.take()
            turn_request = placed(chat=replace(create, title=title, chat_id=spare or create.chat_id))
        else:
            turn_request = placed(
                chat=chat.id if isinstance(chat, Chat) else replace(create, chat_id=chat),
                extras=create.extras | turn_request.extras,
                history=resent,
            )
        self._answers.remember(resent.marks[-1], turn_request.chat_id, turn_request.reply_id(ids))
        return turn_request

    async def chosen_chat(self, ids: RequestIds) -> str | None:
        """The chat that a call under this idempotency key was added to, if it was."""
        choice = await self._choice(ids)
        return choice.chat_id if choice else await self._chat_in_the_views(ids, as_of=0)

    async def _chat_for(
        self, actor: Actor, turn_request: TurnRequest, create: CreateChat, resent: ResentHistory
    ) -> tuple[Chat | str, RequestSource]:
        """A chat, or the id of one to create."""
        session, source = turn_request.session, turn_request.source or RequestSource()
        own: Chat | str = create.chat_id
        if session:
            # While nobody can tell whether the session has a chat, the call goes into one with a random id.
            with suppress(Refusal):
                own = await self._chat_of_session(actor, turn_request.person, create.door, session)
        if isinstance(own, Chat) and resent.joint_in(own, source.agent_id):
            return own, source
        former = turn_request.person or former_person_in(create.extras)
        query = AnswerQuery(actor, resent, turn_request.size, former, lambda chat: chat.session == session)
        if (found := await self._answers.find(query)) is None or _is_deleted(found):
            return own, source
        # A chat that began with no session takes one, as long as no one else has gone on with it.
        is_free = found.chat.session is None and found.chat.head == found.reply_id and isinstance(own, str)
        if (found.chat.session == session or is_free) and len(found.chat.messages) < MOST_MESSAGES:
            return found.chat, source
        kind = "resumed" if source.kind == "turn" else source.kind
        return own, source.model_copy(update={"kind": kind, "resumed_from": found.chat.id})

    async def _chat_of_session(self, actor: Actor, person: str | None, door: str, session: str) -> Chat | str:
        """Its id is derived, so every gateway arrives at it. One that is deleted, erased or full has a successor."""
        ids = RequestIds.from_key(
            (await self._log.keys.system()).secret, "session", actor.id, person or "", door, session
        )
        first = ids.make("chat")
        for number in count(self._closed_chats.get(first, 0)):
            status = await self._chats.id_status(chat_id := ids.make("chat", number), actor)
            if not status.number:
                break
            if (chat := status.state) and not chat.hidden and len(chat.messages) < MOST_MESSAGES:
                return chat
            self._closed_chats[first] = number + 1
        return chat_id

    async def _choice(self, ids: RequestIds) -> _Choice | None:
        return (await self._choices.get(ids.make("choice")))[0]

    async def _chosen_once(self, actor: Actor, chat: Chat | str, create: CreateChat, ids: RequestIds) -> Chat | str:
        """Records the choice of chat, so that every attempt under one idempotency key goes to the same one."""
        wanted = chat.id if isinstance(chat, Chat) else chat

        async def first(choice: _Choice | None) -> _Choice:
            return choice or _Choice(chat_id=await self._recorded_choice(create, ids) or wanted)

        choice = await self._choices.change(ids.make("choice"), first)
        if choice is None or choice.chat_id == wanted:
            return chat
        if choice.chat_id == create.chat_id:
            return create.chat_id
        return await self._chats.load_or_none(choice.chat_id, actor, even_deleted=True) or choice.chat_id

    async def _recorded_choice(self, create: CreateChat, ids: RequestIds) -> str | None:
        """Recovers an earlier choice from the record, since the bucket has no backup and forgets old ones."""
        if await self._log.record.head(self._log.chats.subject(create.chat_id)):
            return create.chat_id
        return await self._chat_in_the_views(ids, as_of=await self._log.record.head() if self._answers.has_views else 0)

    async def _chat_in_the_views(self, ids: RequestIds, *, as_of: int) -> str | None:
        if self._answers.has_views or await self._log.record.trimmed():
            with suppress(TimeoutError, Refusal):
                async with asyncio.timeout(VIEWS_WAIT):
                    return await chat_with_reply(self._views, ids.make("reply"), as_of=as_of)
        return None


def _is_deleted(found: Found) -> bool:
    return found.chat.hidden or any(each.reply and is_fully_omitted(each) for each in found.chat.path(found.reply_id))
