"""Tasks, which are our replies until their chores have ended. They are read from the log, so every gateway agrees."""

from collections.abc import Iterable

from litestar import Router, get, post
from litestar.params import FromPath

from minutebook_events.base import JsonObject
from minutebook_events.chat.state import Chat
from minutebook_events.errors import Refusal
from minutebook_gateway.core.ids import RequestIds
from minutebook_gateway.doors.openwebui.errors import parse_form
from minutebook_gateway.protocols.openwebui.extras_keys import BLOCKING
from minutebook_gateway.web.fields import LenientModel
from minutebook_gateway.web.request import GatewayRequest, require_role

LOCAL = "local:"


class ChatIds(LenientModel):
    chat_ids: list[str]


def task_id(chat_id: str, reply_id: str) -> str:
    return f"{chat_id}.{reply_id}"


def our_chat_id(request: GatewayRequest, chat_id: str) -> str:
    """A `local:` chat is in no list, but its tasks can be found again by its id."""
    if not chat_id.startswith(LOCAL):
        return chat_id
    return RequestIds.from_key(request.gateway.secret, request.actor.id, chat_id).make("chat")


async def with_tasks(request: GatewayRequest, chat_ids: Iterable[str]) -> dict[str, list[str]]:
    chats = [await request.gateway.chats.stoppable(id, request.user) for id in dict.fromkeys(chat_ids)]
    return {chat.id: tasks for chat in chats if chat and (tasks := _tasks(chat))}


@post("/v1/tasks/active/chats", status_code=200)
async def list_active_chats(request: GatewayRequest) -> JsonObject:
    asked = {our_chat_id(request, id): id for id in (await parse_form(request, ChatIds)).chat_ids}
    busy = {row.chat_id for row in await request.gateway.chats.active_replies(request.actor)}
    active = await with_tasks(request, (id for id in asked if id in busy))
    return {"active_chat_ids": [asked[id] for id in active]}


@get("/tasks", guards=[require_role("admin")])
async def list_every_task(request: GatewayRequest) -> JsonObject:
    rows = await request.gateway.chats.everyones_active_replies(request.user)
    active = await with_tasks(request, (row.chat_id for row in rows))
    return {"tasks": [task for tasks in active.values() for task in tasks]}


@get("/tasks/chat/{chat_id:str}")
async def list_tasks(request: GatewayRequest, chat_id: FromPath[str]) -> JsonObject:
    chat = await _chat(request, chat_id)
    return {"task_ids": _tasks(chat) if chat else []}


@post("/tasks/stop/{task:str}", status_code=200)
async def stop_task(request: GatewayRequest, task: FromPath[str]) -> JsonObject:
    chat_id, _, reply_id = task.partition(".")
    if (chat := await _chat(request, chat_id)) is None or reply_id not in chat.active:
        return {"status": False, "message": "No such task is running."}
    await request.gateway.chats.stop(chat, request.actor, [reply_id])
    return {"status": True, "message": "The task has been stopped."}


@post("/tasks/chat/{chat_id:str}/stop", status_code=200)
async def stop_chat(request: GatewayRequest, chat_id: FromPath[str]) -> JsonObject:
    chat = await _chat(request, chat_id)
    if chat is None and not chat_id.startswith(LOCAL):
        raise Refusal("not_found", "There is no such chat.")
    if chat:
        await request.gateway.chats.stop(chat, request.actor, chat.active)
    return {"status": True, "message": "No task of the chat is running now."}


def _tasks(chat: Chat) -> list[str]:
    """Lists tasks. A reply whose caller waits on the connection is not a task."""
    return [task_id(chat.id, id) for id in chat.active if not chat.messages[id].extras.get(BLOCKING)]


async def _chat(request: GatewayRequest, chat_id: str) -> Chat | None:
    return await request.gateway.chats.stoppable(our_chat_id(request, chat_id), request.user)


router = Router("/", route_handlers=[list_active_chats, list_every_task, list_tasks, stop_task, stop_chat])
