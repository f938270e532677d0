"""Starts a turn: messages and replies go into the record as one entry, and their jobs into the queue."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from urllib.parse import quote

from minutebook_events.agenda import Agenda, Fallback
from minutebook_events.base import Event
from minutebook_events.chat.access import require_allowed
from minutebook_events.chat.commands import CancelReply, ChatCommand, GiveInput
from minutebook_events.chat.decide import check_options
from minutebook_events.chat.events import MessageAdded, ReplyStarted
from minutebook_events.chat.sent_settings import with_whole_extras
from minutebook_events.chat.state import Chat, Message
from minutebook_events.chat.turn_order import require_no_running_reply, running_replies_on_path
from minutebook_events.embed_and_rerank import task_of
from minutebook_events.envelope import Actor
from minutebook_events.errors import Code, Refusal
from minutebook_events.options import Options
from minutebook_events.parts import Part
from minutebook_formats.upstream.catalog import price_of
from minutebook_gateway.core.agendas import AgendaBuilder
from minutebook_gateway.core.assistants.resolver import AssistantResolver
from minutebook_gateway.core.chats.access import ChatAccess
from minutebook_gateway.core.chats.live import cursor_after
from minutebook_gateway.core.file_reader import FileReader
from minutebook_gateway.core.folder_prompts import with_folder_prompt
from minutebook_gateway.core.ids import RequestIds
from minutebook_gateway.core.model_chooser import ModelChooser
from minutebook_gateway.core.quotas.enforcer import QuotaEnforcer
from minutebook_gateway.core.routing import Placement
from minutebook_gateway.core.search_planner import SearchPlanner
from minutebook_gateway.core.storage import StorageGuard
from minutebook_gateway.core.turn_request import TurnPlan, TurnRequest
from minutebook_log import Log
from minutebook_log.live.cursor import FeedCursor, StreamPosition
from minutebook_log.record.reply_start import start_of
from minutebook_log.record.repository import LoadedState
from minutebook_log.rpc import prompts
from minutebook_log.rpc.hooks import HookClient
from minutebook_settings import Settings

_TRANSIENT: set[Code] = {"rate_limit_exceeded", "upstream_error", "no_worker"}
_LONGEST_HEADER = 2000
_STOP_WAIT, _POLL_INTERVAL = 3.0, 0.05


@dataclass(frozen=True)
class Turn:
    """A started turn. `cursor` is just past the request, where its replies begin."""

    chat_id: str
    model: str
    message_ids: Sequence[str]
    reply_ids: Sequence[str]
    cursor: FeedCursor
    first_reply: Message
    reports_cached_tokens: bool
    headers: dict[str, str] = field(default_factory=dict)
    """What an HTTP answer says of the turn. It may grow until the first output."""

    def note_answering(self, model: str) -> None:
        if model != self.model:
            names = {"x-fallback-from": self.model, "x-fallback-model": model}
            self.headers.update({header: quote(name, safe="/:@") for header, name in names.items()})


class TurnStarter:
    def __init__(
        self,
        log: Log,
        chats: ChatAccess,
        settings: Settings,
        storage: StorageGuard,
        quotas: QuotaEnforcer,
        models: ModelChooser,
        assistants: AssistantResolver,
        files: FileReader,
        searches: SearchPlanner,
    ) -> None:
        self._log, self._settings, self._storage, self._quotas = log, settings, storage, quotas
        self._chats, self._models, self.assistants = chats, models, assistants
        self._router, self.files, self._searches = models.router, files, searches
        self.agendas = AgendaBuilder(log, settings, quotas.groups_of)

    def reconfigure(self, settings: Settings) -> None:
        self._settings, self.agendas = settings, AgendaBuilder(self._log, settings, self._quotas.groups_of)
        self.files.settings = settings

    async def start(
        self, actor: Actor, turn_request: TurnRequest, ids: RequestIds, beside: Sequence[TurnRequest] = ()
    ) -> Turn:
        """Every refusal comes before anything is stored. The requests in `beside` go into the same entry."""
        actor = self._quotas.in_current_groups(actor)  # A socket may have been open since before they changed.
        try:
            return await self._start(actor, turn_request, ids, beside)
        except Refusal:
            # A concurrent request with the same key may have just taken the last of a quota, or of the queue.
            if earlier_turn := await self.earlier(actor, turn_request.chat_id, ids, unless_failed=True):
                return earlier_turn
            raise

    async def _start(
        self, actor: Actor, turn_request: TurnRequest, ids: RequestIds, beside: Sequence[TurnRequest]
    ) -> Turn:
        own_ids = accumulate(beside, lambda before, _: before.for_retry(), initial=ids)
        plans = [await self._plan(actor, *each) for each in zip((turn_request, *beside), own_ids, strict=True)]
        reply_ids, message_ids = [id for plan in plans for id in plan.reply_ids], plans[0].message_ids
        append = partial(self._append, actor, turn_request)
        turn: Turn | None = None
        if await self._is_retry(actor, turn_request, ids):
            # Stores nothing, but refuses a different request under the same key.
            chat, _ = await append(*(command for plan in plans for command in plan.commands))
        else:
            self._storage.check()
            for plan in plans:
                await self._router.first_served(plan.models)
            async with (
                self._quotas.admit_request(actor, turn_request.person, turn_request.chat_id, reply_ids),
                AsyncExitStack() as held,
            ):
                commands, placements = list[ChatCommand](), list[Placement]()
                for plan in plans:
                    placement = await self._router.place(held, plan.models, actor.id, plan.completion_ids)
                    commands += plan.passing_over(placement.passed_over)
                    placements.append(placement)
                began = time.monotonic()
                chat, loaded = await append(*commands)
                # The entry may be an earlier one: of a request with the same key, or of a try that NATS answered late.
                if not ids.fingerprint and time.monotonic() - began < self._log.bus.call_timeout:
                    turn = self._turn(chat, reply_ids, message_ids, loaded.sequence)
                    self._log.feeds.expect_reader(chat.id, turn.cursor)
                await self._router.dispatch(chat, reply_ids, placements, loaded.appended)
            if loaded.number == 1:
                self._log.spare_chats.note_chat_created()
        return turn or await self.rejoin(chat, reply_ids, message_ids)

    async def _append(
        self, actor: Actor, turn_request: TurnRequest, *commands: ChatCommand
    ) -> tuple[Chat, LoadedState[Chat]]:
        stored = await self.files.with_texts_stored(turn_request.chat_id, commands)
        return await self._chats.append(turn_request.chat_id, actor, *stored, size=turn_request.size)

    async def start_or_try_again(self, actor: Actor, turn_request: TurnRequest, ids: RequestIds) -> Turn:
        """Starts a turn for a caller that is told to retry.

        A keyed request that failed before any output runs again.
        """
        chat = (await self._chats.id_status(turn_request.chat_id, actor)).state if ids.fingerprint else None
        while chat and _is_retryable(chat.messages.get(ids.make("reply")), ids):
            ids, turn_request = (
                ids.for_retry(),
                turn_request if isinstance(turn_request.chat, str) else replace(turn_request, parent=None),
            )
        return await self.start(actor, turn_request, ids)

    async def earlier(self, actor: Actor, chat_id: str, ids: RequestIds, *, unless_failed: bool = False) -> Turn | None:
        """Returns the last attempt at this same request in that chat."""
        chat = await self._chats.load_or_none(chat_id, actor) if ids.fingerprint else None
        if chat is None:
            return None
        own = [each.id for each in chat.messages.values() if each.reply and each.reply.fingerprint == ids.fingerprint]
        if not own:
            return None
        sequence, events = await self._entry_of(chat.id, *own)
        reply_ids = [each.reply_id for each in events if isinstance(each, ReplyStarted) and each.reply_id in own]
        if unless_failed and _is_retryable(chat.messages[reply_ids[0]], ids):
            return None
        message_ids = [each.message_id for each in events if isinstance(each, MessageAdded)]
        return self._turn(chat, reply_ids, message_ids, sequence)

    async def give_input(self, actor: Actor, chat_id: str, given: GiveInput) -> Chat:
        """Gives a waiting reply what it waits for."""
        self._storage.check()
        async with self._quotas.room_to_resume(actor, chat_id, given.reply_id, given.step_id):
            return await self._chats.execute_step(chat_id, actor, given)

    async def resume(self, actor: Actor, chat: Chat, sequence: int, given: GiveInput) -> Turn:
        """Like `give_input`, for a caller that then follows the reply.

        The chat is as it stood at `sequence`, before the input.
        """
        turn = await self.rejoin(chat, [given.reply_id])
        await self.give_input(actor, chat.id, given)
        return replace(turn, cursor=cursor_after(chat, sequence, [given.reply_id]))

    async def idle_chat(self, actor: Actor, chat_id: str, *, may_be_stopped: bool) -> Chat:
        """Refuses if a reply is running on the chat's path. It waits a little for a stop that may be on its way."""
        for _ in range(int(_STOP_WAIT / _POLL_INTERVAL)):
            chat = await self._chats.load(chat_id, actor)
            if not any(may_be_stopped or each.cancel_requested for each in running_replies_on_path(chat, chat.head)):
                break
            await asyncio.sleep(_POLL_INTERVAL)
        require_no_running_reply(chat, chat.head)
        return chat

    async def stop_cancelled_steps(self, actor: Actor, chat_id: str, cancels: Sequence[CancelReply]) -> None:
        """Stops the steps of replies whose cancels are recorded. Only a shortcut: the sweeper would stop them too."""
        with suppress(Refusal):
            for cancel in cancels:
                await self._chats.execute_step(chat_id, actor, cancel)

    async def with_hooks(self, actor: Actor, turn_request: TurnRequest, parts: Sequence[Part]) -> list[Part]:
        """The parts of a new message, as the plug-ins' hooks leave them."""
        wait = self._settings.gateway.worker_wait
        return await HookClient(self._log, turn_request.chat_id, actor.id, turn_request.person, wait).apply(parts)

    async def count_tokens(self, actor: Actor, asked: TurnRequest) -> int:
        """Counts the prompt that the request's own drafts would make, with its tools and its assistant's part."""
        model = await self._models.first_served(actor, asked.model, asked.person)
        asked = await self.assistants.applied(actor, asked, self.agendas)
        tools = asked.options.tools + tuple(tool.function for tool in asked.tools)
        options = asked.options.model_copy(update={"tools": tools})
        drafts, in_files = await self.files.without_texts(actor, asked, model)
        return in_files + await prompts.count_tokens(self._log.bus, model, drafts, options)

    async def rejoin(self, chat: Chat, reply_ids: Sequence[str], message_ids: Sequence[str] = ()) -> Turn:
        """Returns a turn that was started earlier."""
        return self._turn(chat, reply_ids, message_ids, (await self._entry_of(chat.id, reply_ids[0]))[0])

    async def abandon(self, turn: Turn, actor: Actor) -> None:
        """Cancels what is left of a turn that nobody is waiting for."""
        with suppress(Refusal):
            for reply_id in turn.reply_ids:
                await self._chats.cancel(turn.chat_id, actor, reply_id, "hung_up")

    async def _plan(self, actor: Actor, turn_request: TurnRequest, ids: RequestIds) -> TurnPlan:
        turn_request = await with_folder_prompt(self._log, self._chats, actor, turn_request)
        turn_request = await self.assistants.applied(actor, turn_request, self.agendas)
        if turn_request.task != task_of(turn_request.options.encoding):
            message = "Only /v1/embeddings and /v1/rerank take this option."
            raise Refusal("invalid_request", message, param="options.encoding")
        models = self._models.with_fallbacks(actor, turn_request.model, turn_request.person, turn_request.task)
        read = await self.files.read(actor, turn_request, models)
        if read.commands:
            turn_request = replace(turn_request, leading_commands=(*turn_request.leading_commands, *read.commands))
        model, *others = read.models
        context_length = self._models.context_length(model)
        turn_request = await self._searches.planned(actor, turn_request, ids, context_length, read.files)
        check_options(options := turn_request.options, agenda := await self.agendas.of(actor, turn_request))
        if fallbacks := tuple(self._fallback(name, options) for name in others):
            agenda = (agenda or Agenda()).model_copy(update={"fallbacks": fallbacks})
        if self._quotas.is_metered(actor, turn_request.person):
            agenda = (agenda or Agenda()).model_copy(update={"is_metered": True})
        return turn_request.plan(ids, model, price_of(model, self._settings.models[model], options), agenda)

    def _fallback(self, name: str, options: Options) -> Fallback:
        model = self._settings.models[name]
        return Fallback(model=name, price=price_of(name, model, options), max_queue=model.max_queue)

    def _turn(self, chat: Chat, reply_ids: Sequence[str], message_ids: Sequence[str], entry: int) -> Turn:
        replies, first = [chat.reply(id) for id in reply_ids], with_whole_extras(chat, chat.messages[reply_ids[0]])
        cursor, model = (
            FeedCursor(StreamPosition(entry + 1), {reply.first_step: StreamPosition() for reply in replies}),
            replies[0].model,
        )
        turn = Turn(chat.id, model, message_ids, reply_ids, cursor, first, self._models.reports_cached_tokens(model))
        if replies[0].completions:
            turn.note_answering(replies[0].completions[-1].model)
        if (search := replies[0].agenda.search) and search.attachments:
            turn.headers["x-searched-files"] = ",".join(map(quote, search.attachments.values()))[:_LONGEST_HEADER]
        return turn

    async def _is_retry(self, actor: Actor, turn_request: TurnRequest, ids: RequestIds) -> bool:
        """Whether the request repeats an earlier one. Also refuses a missing chat, before any wait for a worker."""
        if ids.fingerprint is None and (turn_request.history or not isinstance(turn_request.chat, str)):
            return False  # The reply's id is new, and the chat is too, or has just been read.
        chat = (await self._chats.id_status(turn_request.chat_id, actor)).state
        if chat is None and not isinstance(turn_request.chat, str):
            return False
        stored = require_allowed(actor, "write", chat, even_deleted=True).messages.get(turn_request.reply_id(ids))
        return bool(stored and stored.reply)

    async def _entry_of(self, chat_id: str, *reply_ids: str) -> tuple[int, Sequence[Event]]:
        if (found := await start_of(self._log.record, self._log.chats.subject(chat_id), *reply_ids)) is None:
            raise Refusal("unavailable", "The chat's history cannot be read just now. Try again.", retry_after=1)
        sequence, entry = found
        return sequence, entry.events


def _is_retryable(message: Message | None, ids: RequestIds) -> bool:
    if message is None or message.reply is None or message.parts or message.reply.fingerprint != ids.fingerprint:
        return False
    outcome = message.reply.outcome
    return bool(outcome and outcome.problem and outcome.problem.code in _TRANSIENT)
