"""Making, reading, saving and deleting a chat."""

from litestar import Router, delete, get, post
from litestar.params import FromPath

from minutebook_events.base import JsonObject
from minutebook_events.chat.filing import FileChat
from minutebook_gateway.openwebui import records
from minutebook_gateway.openwebui.document.keys import VARIABLES
from minutebook_gateway.openwebui.document.saving import creating, saving
from minutebook_gateway.openwebui.errors import MISSING_IS_401, form
from minutebook_gateway.openwebui.lists import EVERY_CHAT
from minutebook_gateway.openwebui.records import Json
from minutebook_gateway.web.call import Call
from minutebook_gateway.web.fields import Lenient


class ChatForm(Lenient):
    chat: JsonObject
    folder_id: str | None = None
    variables: JsonObject | None = None

    @property
    def chat_extras(self) -> JsonObject:
        return {} if self.variables is None else {VARIABLES: self.variables}


@post("/new")
async def create_chat(request: Call) -> Json:
    body, ids = await form(request, ChatForm), await request.ids()
    chat_id = ids.make("chat")
    if ids.fingerprint and (await request.gateway.log.chats.load(chat_id)).number:
        return await records.answer(request, await records.recorded(request, chat_id))
    commands = await request.aside_if_large(creating, chat_id, body.chat, body.chat_extras)
    chat = await records.merged(request, chat_id, [*commands, FileChat(body.folder_id or None)])
    return await records.answer(request, chat)


@get("/{chat_id:str}", opt=MISSING_IS_401)
async def read_chat(request: Call, chat_id: FromPath[str]) -> Json:
    return records.json(await records.encoded(await request.gateway.library.chat(chat_id, request.actor)))


@post("/{chat_id:str}", opt=MISSING_IS_401)
async def save_chat(request: Call, chat_id: FromPath[str]) -> Json:
    body, chat = await form(request, ChatForm), await records.recorded(request, chat_id)
    commands = await records.aside(request, chat, saving, chat, body.chat, body.chat_extras)
    return await records.answer(request, await records.merged(request, chat_id, commands))


@delete("/{chat_id:str}", status_code=200)
async def delete_chat(request: Call, chat_id: FromPath[str]) -> bool:
    await request.gateway.library.delete(chat_id, request.actor)
    return True


@delete("/", status_code=200)
async def delete_every_chat(request: Call) -> bool:
    await request.gateway.library.delete_all(request.actor, EVERY_CHAT)
    return True


router = Router("/v1/chats", route_handlers=[create_chat, read_chat, save_chat, delete_chat, delete_every_chat])
