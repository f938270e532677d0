"""`POST /api/chat/completions`, in its four modes."""

import secrets
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from litestar import Router, post
from litestar.types import ASGIApp

from minutebook_events.base import JsonObject
from minutebook_events.chat.commands import CreateChat
from minutebook_events.chat.metadata import FileChat
from minutebook_events.chat.state import Chat
from minutebook_events.errors import Refusal
from minutebook_events.parts import text_of
from minutebook_events.prompt_variables import built_in_values, filled_in, given_values
from minutebook_gateway.core.ids import RequestIds
from minutebook_gateway.core.named_files import with_named_files
from minutebook_gateway.core.turn_request import TurnRequest
from minutebook_gateway.core.turns import Turn
from minutebook_gateway.doors.openwebui import features, records
from minutebook_gateway.doors.openwebui.errors import parse_form
from minutebook_gateway.doors.openwebui.request import CompletionRequest
from minutebook_gateway.doors.openwebui.sources import search_of
from minutebook_gateway.doors.openwebui.tasks import our_chat_id, task_id
from minutebook_gateway.doors.openwebui.tools import usable_toolsets
from minutebook_gateway.doors.openwebui.turn_requests import turn_requests_of
from minutebook_gateway.protocols.openai.chat_encoder import ChatEncoder
from minutebook_gateway.protocols.openwebui.errors import RefusalWithStatus
from minutebook_gateway.protocols.openwebui.extras_keys import BLOCKING, DOOR, LOCAL_DOOR, VARIABLES, prefixed
from minutebook_gateway.protocols.openwebui.from_document import blank_chat
from minutebook_gateway.protocols.openwebui.history import History
from minutebook_gateway.protocols.openwebui.values import UNTITLED
from minutebook_gateway.web.idempotency import earlier_turn
from minutebook_gateway.web.request import GatewayRequest
from minutebook_gateway.web.responder import Responder
from minutebook_gateway.web.turn_response import respond_to_turn, respond_with_turn

_WRITTEN = "A model has already written this message, or is writing it. To regenerate it, use a new id."


@post("/chat/completions")
async def complete(request: GatewayRequest) -> ASGIApp:
    body, ids = await parse_form(request, CompletionRequest), await request.ids()
    features.check_supported(body)
    try:
        if repeated := await _repeated(request, body, ids):
            return repeated
        if not body.has_a_chat:
            return await _stateless(request, body, ids)
        chat = await records.load_chat(request, body.chat_id) if body.chat_id else blank_chat(ids.make("chat"))
        return await _in_a_chat(request, body, ids, chat)
    except Refusal as refusal:
        if refusal.problem.code == "idempotency_key_reused" and ids.fingerprint is None:
            raise RefusalWithStatus(409, _WRITTEN) from None
        raise


@post("/chat/completed", status_code=200)
async def acknowledge(request: GatewayRequest) -> JsonObject:
    """Echoes the body and does nothing else, since a reply is stored without this call."""
    return await request.json()


async def _repeated(request: GatewayRequest, body: CompletionRequest, ids: RequestIds) -> ASGIApp | None:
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
    return respond_with_turn(request, turn, ids, ChatEncoder(body, turn), stream=body.stream)


async def _stateless(request: GatewayRequest, body: CompletionRequest, ids: RequestIds) -> ASGIApp:
    if not body.messages:
        raise RefusalWithStatus(422, "messages: A call without a stored chat needs at least one.", param="messages")
    turn_request = replace(await _stateless_turn_request(request, body, ids, {}), extras=body.naming)
    if await _searches_first(request, body):
        question = next((text_of(draft.parts) for draft in reversed(turn_request.drafts) if draft.role == "user"), "")
        turn_request = features.with_search(turn_request, question, ids)
    if body.chat_id and body.session_id:
        chat = CreateChat(our_chat_id(request, body.chat_id), LOCAL_DOOR)
        return await _as_tasks(request, body, [replace(turn_request, chat=chat, parent=None, count=1)], ids)
    turn_request = replace(
        turn_request, chat=CreateChat(turn_request.chat_id, LOCAL_DOOR), extras=turn_request.extras | {BLOCKING: True}
    )
    return await respond_to_turn(request, turn_request, ids, partial(ChatEncoder, body), stream=body.stream)


async def _in_a_chat(request: GatewayRequest, body: CompletionRequest, ids: RequestIds, chat: Chat) -> ASGIApp:
    blocking = not body.is_a_task
    plain = await _stateless_turn_request(request, body, ids, chat.extras.get(VARIABLES, {}))
    how = {"blocking": blocking, "searching": await _searches_first(request, body)}
    turn_requests = await records.in_thread_if_large_chat(
        request, chat, lambda: turn_requests_of(body, plain, History(chat), ids, **how)
    )
    if not body.chat_id:
        turn_requests = await _with_a_new_chat(request, body, turn_requests)
    if ids.fingerprint is None:
        _check_unwritten(chat, turn_requests)
        # As if under an idempotency key: a rival for the same message is refused, and a hang-up cancels nothing.
        ids = RequestIds(fingerprint=secrets.token_hex(16))
    if blocking:
        return await respond_to_turn(request, turn_requests[0], ids, partial(ChatEncoder, body), stream=False)
    return await _as_tasks(request, body, turn_requests, ids)


async def _stateless_turn_request(
    request: GatewayRequest, body: CompletionRequest, ids: RequestIds, of_the_chat: JsonObject
) -> TurnRequest:
    values = built_in_values(request.user.name, request.user.email, datetime.now(UTC).astimezone())
    values |= given_values(of_the_chat, body.variables)
    tool_ids, fill_in = await _tool_ids(request, body), partial(filled_in, values=values)
    turn_request, drafts = await request.in_thread_if_large(lambda: (body.to_turn_request(ids), body.drafts(values)))
    drafts, search = await with_named_files(request.gateway, request.actor, drafts), search_of(body.files)
    return replace(turn_request, drafts=drafts, tool_ids=tool_ids, search=search, expand_variables=fill_in)


async def _tool_ids(request: GatewayRequest, body: CompletionRequest) -> list[str]:
    """Returns the request's tool ids.

    Unknown ones are skipped, as in Open WebUI, whose clients name tools that a server may lack.
    """
    known = await usable_toolsets(request) if body.tool_ids or body.features.get(features.SEARCH) else {}
    tool_ids = [id for id in body.tool_ids if id in known]
    if body.features.get(features.SEARCH):
        features.check_search(body, known)
        tool_ids.append(features.SEARCH)
    needs_approval = any(tool.needs_approval for id in tool_ids for tool in known[id].tools)
    if needs_approval and not (body.has_a_chat and body.is_a_task):
        raise RefusalWithStatus(400, "A tool that needs approval can be used only in a task of a stored chat.")
    return tool_ids


async def _searches_first(request: GatewayRequest, body: CompletionRequest) -> bool:
    """Whether to search before the model runs.

    A search that needs approval is only offered, and the model's call then waits for it.
    """
    search = (await usable_toolsets(request)).get(features.SEARCH) if body.features.get(features.SEARCH) else None
    return search is not None and not any(tool.needs_approval for tool in search.tools)


async def _with_a_new_chat(
    request: GatewayRequest, body: CompletionRequest, turn_requests: list[TurnRequest]
) -> list[TurnRequest]:
    await request.gateway.library.check_folder(request.actor, body.folder_id or None)
    turns, person = request.gateway.turns, turn_requests[0].person
    for slot in body.slots:
        await turns.assistants.catch_up_with(slot.model_id)
    models = [request.gateway.models.listed_name(request.actor, slot.model_id, person) for slot in body.slots]
    chat = CreateChat(turn_requests[0].chat_id, DOOR, extras=prefixed({"title": UNTITLED, "models": models}))
    eldest, *others = (
        replace(turn_request, leading_commands=(FileChat(body.folder_id or None), *turn_request.leading_commands))
        for turn_request in turn_requests
    )
    return [replace(eldest, chat=chat), *others]


def _check_unwritten(chat: Chat, turn_requests: list[TurnRequest]) -> None:
    if any(
        message.reply for turn_request in turn_requests if (message := chat.messages.get(turn_request.reply_ids[0]))
    ):
        raise RefusalWithStatus(409, _WRITTEN)


async def _as_tasks(
    request: GatewayRequest, body: CompletionRequest, turn_requests: list[TurnRequest], ids: RequestIds
) -> ASGIApp:
    return _task_handles(
        body, await request.gateway.turns.start(request.actor, turn_requests[0], ids, beside=turn_requests[1:])
    )


def _task_handles(body: CompletionRequest, turn: Turn) -> ASGIApp:
    chat_id, tasks = turn.chat_id, [task_id(turn.chat_id, reply_id) for reply_id in turn.reply_ids]
    handle: JsonObject = {"status": True, "task_id": tasks[0]}
    if body.session_id or body.message_ids:
        handle |= {"task_ids": tasks, "chat_id": body.chat_id or chat_id}
    return lambda _, receive, send: Responder(receive, send, {"x-chat-id": chat_id} | turn.headers).whole(handle)


router = Router("/", route_handlers=[complete, acknowledge])
