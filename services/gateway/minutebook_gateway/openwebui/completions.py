"""`POST /api/chat/completions`, in its four modes."""

import secrets
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from litestar import Router, post
from litestar.types import ASGIApp

from minutebook_events.base import JsonObject
from minutebook_events.chat.commands import CreateChat
from minutebook_events.chat.filing import FileChat
from minutebook_events.chat.state import Chat
from minutebook_events.errors import Refusal
from minutebook_events.parts import text_of
from minutebook_gateway.core.ask import Ask
from minutebook_gateway.core.ids import Ids
from minutebook_gateway.core.turns import Turn
from minutebook_gateway.openai.chat import ChatVoice
from minutebook_gateway.openwebui import features, records
from minutebook_gateway.openwebui.asking import asks_of
from minutebook_gateway.openwebui.document.history import History
from minutebook_gateway.openwebui.document.keys import BLOCKING, DOOR, LOCAL_DOOR, VARIABLES, kept
from minutebook_gateway.openwebui.document.saving import blank
from minutebook_gateway.openwebui.document.values import UNTITLED
from minutebook_gateway.openwebui.errors import Declined, form
from minutebook_gateway.openwebui.request import CompletionRequest
from minutebook_gateway.openwebui.tasks import our_chat_id, task_id
from minutebook_gateway.openwebui.tools import usable_toolsets
from minutebook_gateway.openwebui.variables import filled_in, values_of
from minutebook_gateway.web.answering import answer, answer_with
from minutebook_gateway.web.call import Call
from minutebook_gateway.web.retrying import earlier_turn
from minutebook_gateway.web.wire import Wire

_WRITTEN = "A model has already written this message, or is writing it. To regenerate it, use a new id."


@post("/chat/completions")
async def complete(request: Call) -> ASGIApp:
    body, ids = await form(request, CompletionRequest), await request.ids()
    features.check_supported(body)
    try:
        if repeated := await _repeated(request, body, ids):
            return repeated
        if not body.has_a_chat:
            return await _stateless(request, body, ids)
        chat = await records.recorded(request, body.chat_id) if body.chat_id else blank(ids.make("chat"))
        return await _in_a_chat(request, body, ids, chat)
    except Refusal as refusal:
        if refusal.problem.code == "idempotency_key_reused" and ids.fingerprint is None:
            raise Declined(409, _WRITTEN) from None
        raise


@post("/chat/completed", status_code=200)
async def acknowledge(request: Call) -> JsonObject:
    """A reply is stored without it."""
    return await request.json()


async def _repeated(request: Call, body: CompletionRequest, ids: Ids) -> ASGIApp | None:
    """The answer to a retry under an idempotency key."""
    if body.has_a_chat:
        chat_id, is_a_task = body.chat_id or ids.make("chat"), body.is_a_task
    else:
        is_a_task = bool(body.chat_id and body.session_id)
        chat_id = our_chat_id(request, body.chat_id) if is_a_task else ""
    if (turn := await earlier_turn(request, ids, chat_id, waits=not is_a_task)) is None:
        return None
    if is_a_task:
        return _task_handles(body, turn)
    return answer_with(request, turn, ids, ChatVoice(body, turn), stream=body.stream)


async def _stateless(request: Call, body: CompletionRequest, ids: Ids) -> ASGIApp:
    if not body.messages:
        raise Declined(422, "messages: A call without a stored chat needs at least one.", param="messages")
    ask = replace(await _plain_ask(request, body, ids, {}), extras=body.naming)
    if await _searches_first(request, body):
        question = next((text_of(draft.parts) for draft in reversed(ask.drafts) if draft.role == "user"), "")
        ask = features.with_search(ask, question, ids)
    if body.chat_id and body.session_id:
        chat = CreateChat(our_chat_id(request, body.chat_id), LOCAL_DOOR)
        return await _as_tasks(request, body, [replace(ask, chat=chat, parent=None, count=1)], ids)
    ask = replace(ask, chat=CreateChat(ask.chat_id, LOCAL_DOOR), extras=ask.extras | {BLOCKING: True})
    return await answer(request, ask, ids, partial(ChatVoice, body), stream=body.stream)


async def _in_a_chat(request: Call, body: CompletionRequest, ids: Ids, chat: Chat) -> ASGIApp:
    blocking = not body.is_a_task
    plain = await _plain_ask(request, body, ids, chat.extras.get(VARIABLES, {}))
    how = {"blocking": blocking, "searching": await _searches_first(request, body)}
    asks = await records.aside(request, chat, lambda: asks_of(body, plain, History(chat), ids, **how))
    if not body.chat_id:
        asks = await _with_a_new_chat(request, body, asks)
    if ids.fingerprint is None:
        _check_unwritten(chat, asks)
        # As if under an idempotency key: a rival for the same message is refused, and a hang-up cancels nothing.
        ids = Ids(fingerprint=secrets.token_hex(16))
    if blocking:
        return await answer(request, asks[0], ids, partial(ChatVoice, body), stream=False)
    return await _as_tasks(request, body, asks, ids)


async def _plain_ask(request: Call, body: CompletionRequest, ids: Ids, of_the_chat: JsonObject) -> Ask:
    values = values_of(request.user, datetime.now(UTC).astimezone(), of_the_chat, body.variables)
    tool_ids, fill_in = await _tool_ids(request, body), partial(filled_in, values=values)
    ask, drafts = await request.aside_if_large(lambda: (body.as_ask(ids), body.drafts(values)))
    return replace(ask, drafts=drafts, tool_ids=tool_ids, fill_in=fill_in)


async def _tool_ids(request: Call, body: CompletionRequest) -> list[str]:
    """Unknown ones are skipped, as in Open WebUI, whose clients name tools that a server may lack."""
    known = await usable_toolsets(request.gateway) if body.tool_ids or body.features.get(features.SEARCH) else {}
    tool_ids = [id for id in body.tool_ids if id in known]
    if body.features.get(features.SEARCH):
        features.check_search(body, known)
        tool_ids.append(features.SEARCH)
    needs_approval = any(tool.needs_approval for id in tool_ids for tool in known[id].tools)
    if needs_approval and not (body.has_a_chat and body.is_a_task):
        raise Declined(400, "A tool that needs approval can be used only in a task of a stored chat.")
    return tool_ids


async def _searches_first(request: Call, body: CompletionRequest) -> bool:
    """A search that needs approval is only offered, and the model's call then waits for it."""
    search = (
        (await usable_toolsets(request.gateway)).get(features.SEARCH) if body.features.get(features.SEARCH) else None
    )
    return search is not None and not any(tool.needs_approval for tool in search.tools)


async def _with_a_new_chat(request: Call, body: CompletionRequest, asks: list[Ask]) -> list[Ask]:
    await request.gateway.library.check_folder(request.actor, body.folder_id or None)
    models = [request.gateway.turns.model(slot.model_id) for slot in body.slots]
    chat = CreateChat(asks[0].chat_id, DOOR, extras=kept({"title": UNTITLED, "models": models}))
    eldest, *others = (replace(ask, first=(FileChat(body.folder_id or None), *ask.first)) for ask in asks)
    return [replace(eldest, chat=chat), *others]


def _check_unwritten(chat: Chat, asks: list[Ask]) -> None:
    if any(message.reply for ask in asks if (message := chat.messages.get(ask.reply_ids[0]))):
        raise Declined(409, _WRITTEN)


async def _as_tasks(request: Call, body: CompletionRequest, asks: list[Ask], ids: Ids) -> ASGIApp:
    return _task_handles(body, await request.gateway.turns.start(request.actor, asks[0], ids, beside=asks[1:]))


def _task_handles(body: CompletionRequest, turn: Turn) -> ASGIApp:
    chat_id, tasks = turn.chat_id, [task_id(turn.chat_id, reply_id) for reply_id in turn.reply_ids]
    handle: JsonObject = {"status": True, "task_id": tasks[0]}
    if body.session_id or body.message_ids:
        handle |= {"task_ids": tasks, "chat_id": body.chat_id or chat_id}
    return lambda _, receive, send: Wire(receive, send, {"x-chat-id": chat_id}).whole(handle)


router = Router("/", route_handlers=[complete, acknowledge])
