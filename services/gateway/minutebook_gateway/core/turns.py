"""Starts a turn: messages and replies go into the record as one entry, and their jobs into the queue."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice

from minutebook_events.base import JsonObject
from minutebook_events.chat.commands import AddMessages, ChatCommand, CreateChat, Draft, Parent, Place, RequestReply
from minutebook_events.chat.decide import check_options, visible
from minutebook_events.chat.events import Purpose, ReplyStarted
from minutebook_events.chat.state import Chat, Message
from minutebook_events.envelope import Actor
from minutebook_events.errors import Code, Refusal
from minutebook_events.options import Options
from minutebook_events.outcome import Price
from minutebook_events.parts import length_of
from minutebook_events.queueing import Lane
from minutebook_gateway.core.admission import Admission
from minutebook_gateway.core.affinity import Affinity
from minutebook_gateway.core.ids import Ids
from minutebook_gateway.core.storage import Storage
from minutebook_log import Log
from minutebook_log.cursor import Cursor, Mark
from minutebook_log.endings import job_of
from minutebook_log.jobs import Job
from minutebook_settings import Settings, find_model

_BYTES_PER_PART = 500
_PASSING: set[Code] = {"rate_limit_exceeded", "upstream_error", "no_worker"}


@dataclass(frozen=True)
class Ask:
    """Messages, and `count` sibling replies to them, in a new chat or one that exists.

    The last `pending` of the messages stand or fall with the reply.
    """

    chat: CreateChat | str
    drafts: Sequence[Draft]
    model: str | None
    options: Options
    count: int = 1
    parent: Parent = Place.HEAD
    purpose: Purpose = "answer"
    extras: JsonObject = field(default_factory=dict)
    pending: int = 0

    @property
    def chat_id(self) -> str:
        return self.chat if isinstance(self.chat, str) else self.chat.chat_id


@dataclass(frozen=True)
class Turn:
    """`cursor` is just past the request, where its replies begin."""

    chat_id: str
    message_ids: Sequence[str]
    jobs: Sequence[Job]
    cursor: Cursor
    first_reply: Message
    reports_cached_tokens: bool


class Turns:
    def __init__(self, log: Log, settings: Settings, storage: Storage) -> None:
        self._log, self._settings, self._storage = log, settings, storage
        self._admissions = {name: Admission(log, name, model.max_queue) for name, model in settings.models.items()}
        self.affinity = Affinity()

    def model(self, asked: str | None) -> str:
        if (name := find_model(self._settings.models, asked)) is None:
            served = ", ".join(list(self._settings.models)[:20])
            message = f"There is no model {(asked or '')[:100]!r}. This server has: {served}."
            raise Refusal("model_not_found", message, param="model")
        return name

    async def served_model(self, asked: str | None) -> str:
        model = self.model(asked)
        if not await self._log.roster.wait_for_worker(model, self._settings.gateway.worker_wait):
            raise no_worker(model)
        return model

    async def start(self, actor: Actor, ask: Ask, ids: Ids) -> Turn:
        """Every refusal comes before anything is stored."""
        chat_id = ask.chat_id
        replies = self._replies(ask, self.model(ask.model), ids)
        drafts = {ids.make("msg", index): draft for index, draft in enumerate(ask.drafts)}
        reply_ids, settled = [reply.reply_id for reply in replies], len(drafts) - ask.pending
        commands: list[ChatCommand] = [
            *([] if isinstance(ask.chat, str) else [ask.chat]),
            AddMessages(dict(islice(drafts.items(), settled)), ask.parent),
            AddMessages(
                dict(islice(drafts.items(), settled, None)), Place.HEAD if settled else ask.parent, reply_ids[0]
            ),
            *replies,
        ]
        check_options(ask.options)
        if await self._is_retry(chat_id, actor, ask, ids, replies[0]):
            chat = visible(
                (await self._log.chats.execute(chat_id, actor, *commands, size=_size(ask.drafts))).state, actor
            )
            return await self.rejoin(chat, reply_ids, list(drafts))
        self._storage.check()
        admission = self._admissions[await self.served_model(ask.model)]
        async with admission.seats_for(actor.id, [reply.completion_id for reply in replies]) as lanes:
            loaded = await self._log.chats.execute(chat_id, actor, *commands, size=_size(ask.drafts))
            chat = visible(loaded.state, actor)
            await self._queue(chat, replies, lanes)
        if ids.fingerprint:  # A twin of this request may have got in first.
            return await self.rejoin(chat, reply_ids, list(drafts))
        return self._turn(chat, reply_ids, list(drafts), loaded.sequence)

    async def start_or_try_again(self, actor: Actor, ask: Ask, ids: Ids) -> Turn:
        """For a caller that is told to retry: a keyed request that failed before any output is run anew."""
        chat = (await self._log.chats.load(ask.chat_id)).state if ids.fingerprint else None
        while chat and _is_worth_another_go(chat.messages.get(ids.make("reply")), ids):
            ids, ask = ids.again(), ask if isinstance(ask.chat, str) else replace(ask, parent=None)
        return await self.start(actor, ask, ids)

    async def rejoin(self, chat: Chat, reply_ids: Sequence[str], message_ids: Sequence[str] = ()) -> Turn:
        """A turn that was started earlier."""
        return self._turn(chat, reply_ids, message_ids, await self._entry_of(chat.id, reply_ids[0]))

    async def abandon(self, turn: Turn, actor: Actor) -> None:
        """Cancels what is left of a turn that nobody is waiting for."""
        with suppress(Refusal):
            for job in turn.jobs:
                await self._log.endings.cancel(turn.chat_id, job.reply_id, actor, "hung_up")

    def reports_cached_tokens(self, model: str) -> bool:
        return model not in self._settings.models or self._settings.models[model].report_cached_tokens

    def _replies(self, ask: Ask, model: str, ids: Ids) -> list[RequestReply]:
        first_parent, price = Place.HEAD if ask.drafts else ask.parent, self._settings.models[model].price
        return [
            RequestReply(
                reply_id=ids.make("reply", index),
                completion_id=ids.make("cmpl", index),
                model=model,
                options=_for_sibling(ask.options, index),
                seed=ids.seed(index),
                parent=Place.BESIDE_HEAD if index else first_parent,
                fingerprint=ids.fingerprint,
                purpose=ask.purpose,
                price=Price(**dict(price)) if price else None,
                extras=ask.extras,
            )
            for index in range(ask.count)
        ]

    def _turn(self, chat: Chat, reply_ids: Sequence[str], message_ids: Sequence[str], entry: int) -> Turn:
        firsts = {id: chat.reply(id).completions[0] for id in reply_ids}
        jobs = [
            Job(model=first.model, owner=chat.owner, chat_id=chat.id, reply_id=id, completion_id=first.id)
            for id, first in firsts.items()
        ]
        cursor = Cursor(Mark(entry + 1), {job.completion_id: Mark() for job in jobs})
        first = chat.messages[reply_ids[0]]
        return Turn(chat.id, message_ids, jobs, cursor, first, self.reports_cached_tokens(jobs[0].model))

    async def _is_retry(self, chat_id: str, actor: Actor, ask: Ask, ids: Ids, first: RequestReply) -> bool:
        if not isinstance(ask.chat, str) and ids.fingerprint is None:
            return False
        chat = (await self._log.chats.load(chat_id)).state
        return bool(chat or isinstance(ask.chat, str)) and first.reply_id in visible(chat, actor).messages

    async def _queue(self, chat: Chat, replies: Sequence[RequestReply], lanes: Sequence[Lane]) -> None:
        with suppress(Refusal):  # Only a shortcut: the sweeper queues whatever the record says is waiting.
            for reply, lane in zip(replies, lanes, strict=True):
                if job := job_of(chat, reply.reply_id, self.affinity.preferred(chat, reply.reply_id)):
                    await self._log.jobs.publish(job, lane)

    async def _entry_of(self, chat_id: str, reply_id: str) -> int:
        """Walks back to the entry that started the reply, which is seldom far."""
        stream = self._log.record.stream
        stored = await stream.last(self._log.chats.subject(chat_id))
        while stored:
            events = (await self._log.record.entry(stored)).events
            if any(isinstance(event, ReplyStarted) and event.reply_id == reply_id for event in events):
                return stored.sequence
            stored = await stream.at(stored.after) if stored.after else None
        raise LookupError(reply_id)


def no_worker(model: str) -> Refusal:
    return Refusal("no_worker", f"No worker is ready for the model {model!r}.", retry_after=5)


def _is_worth_another_go(message: Message | None, ids: Ids) -> bool:
    if message is None or message.reply is None or message.parts or message.reply.fingerprint != ids.fingerprint:
        return False
    outcome = message.reply.completions[-1].outcome
    return bool(outcome and outcome.problem and outcome.problem.code in _PASSING)


def _for_sibling(options: Options, index: int) -> Options:
    """With one seed for all, every sibling would say the same."""
    return options.model_copy(update={"seed": options.seed ^ index}) if options.seed is not None else options


def _size(drafts: Sequence[Draft]) -> int:
    return sum(_BYTES_PER_PART + length_of(part) for draft in drafts for part in draft.parts)
