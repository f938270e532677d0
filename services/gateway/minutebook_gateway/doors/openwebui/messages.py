"""Changing one message of a chat."""

from functools import partial

from litestar import Router, delete, post
from litestar.params import FromPath

from minutebook_events.base import JsonObject
from minutebook_events.chat.client_merge import MergeMessages
from minutebook_events.chat.message_edits import AppendToExtras, DeleteMessage, EditMessage
from minutebook_events.foreign_exports.open_webui import parts_of
from minutebook_events.parts import text_of
from minutebook_gateway.doors.openwebui import records
from minutebook_gateway.doors.openwebui.errors import MISSING_IS_401, parse_form
from minutebook_gateway.doors.openwebui.records import Json
from minutebook_gateway.protocols.openwebui.client_messages import client_messages_of
from minutebook_gateway.protocols.openwebui.errors import RefusalWithStatus
from minutebook_gateway.protocols.openwebui.extras_keys import FIELD
from minutebook_gateway.protocols.openwebui.history import History
from minutebook_gateway.web.fields import LenientModel
from minutebook_gateway.web.request import GatewayRequest


class MessageForm(LenientModel):
    content: str


class EventForm(LenientModel):
    type: str
    data: JsonObject


@post()
async def edit_message(request: GatewayRequest, chat_id: FromPath[str], name: FromPath[str]) -> Json:
    body = await parse_form(request, MessageForm)
    history = History(await records.load_chat(request, chat_id))
    return await records.change_and_respond(
        request, chat_id, await request.in_thread_if_large(editing, history, name, body.content)
    )


def editing(history: History, name: str, content: str) -> EditMessage | MergeMessages:
    """Content that has markup for reasoning or calls is parsed as it is when a chat is saved."""
    message = history.chat.messages[id_of(name, history)]
    text = text_of(parts_of({"content": content}, message.role))
    if text == content or message.reply:
        return EditMessage(message.id, text)
    return MergeMessages(client_messages_of({name: history.messages[name] | {"content": content}}, history))


@delete(status_code=200)
async def delete_message(request: GatewayRequest, chat_id: FromPath[str], name: FromPath[str]) -> Json:
    return await records.change_and_respond(
        request, chat_id, DeleteMessage(await _id(request, chat_id, name), with_children=True)
    )


@post("/event", status_code=200)
async def take_event(request: GatewayRequest, chat_id: FromPath[str], name: FromPath[str]) -> bool:
    """Applies a `status`, `message` or `replace` event. Other types are for Open WebUI's page, and change nothing."""
    event, id = await parse_form(request, EventForm), await _id(request, chat_id, name)
    write = partial(request.gateway.library.write, chat_id, request.actor)
    if event.type == "status":
        await write(AppendToExtras(id, f"{FIELD}statusHistory", event.data))
    elif event.type in ("message", "replace"):
        if not isinstance(text := event.data.get("content", ""), str):
            raise RefusalWithStatus(422, "data.content must be a string.", param="data.content")
        await write(EditMessage(id, text, append=event.type == "message"))
    return True


async def _id(request: GatewayRequest, chat_id: str, name: str) -> str:
    return id_of(name, History(await records.load_chat(request, chat_id)))


def id_of(name: str, history: History) -> str:
    if (message := history.stored(name)) is None:
        raise RefusalWithStatus(404, f"There is no message {name[:100]!r}.")
    return message.id


router = Router(
    "/v1/chats/{chat_id:str}/messages/{name:str}",
    route_handlers=[edit_message, delete_message, take_event],
    opt=MISSING_IS_401,
)
