"""A chat's folder, pin, archive and tags."""

from litestar import Router, delete, get, post
from litestar.params import FromPath

from minutebook_events.base import JsonObject
from minutebook_events.chat.metadata import ArchiveChat, FileChat, PinChat, TagChat, tag_id
from minutebook_events.chat.state import Chat
from minutebook_gateway.doors.openwebui import records
from minutebook_gateway.doors.openwebui.errors import MISSING_IS_401, parse_form
from minutebook_gateway.doors.openwebui.lists import ARCHIVED, CURRENT, EVERY_CHAT
from minutebook_gateway.doors.openwebui.records import Json
from minutebook_gateway.web.fields import LenientModel
from minutebook_gateway.web.request import GatewayRequest


class FolderChoice(LenientModel):
    folder_id: str | None = None


class TagForm(LenientModel):
    name: str


@post("/{chat_id:str}/folder")
async def move_chat(request: GatewayRequest, chat_id: FromPath[str]) -> Json:
    body = await parse_form(request, FolderChoice)
    await records.load_chat(request, chat_id)
    return await records.change_and_respond(request, chat_id, FileChat(body.folder_id or None), PinChat(False))


@post("/{chat_id:str}/pin")
async def toggle_pin(request: GatewayRequest, chat_id: FromPath[str]) -> Json:
    return await records.change_and_respond(request, chat_id, PinChat())


@get("/{chat_id:str}/pinned")
async def is_pinned(request: GatewayRequest, chat_id: FromPath[str]) -> bool:
    return (await records.load_chat(request, chat_id)).pinned


@post("/{chat_id:str}/archive")
async def toggle_archive(request: GatewayRequest, chat_id: FromPath[str]) -> Json:
    return await records.change_and_respond(request, chat_id, ArchiveChat(), FileChat(None))


@post("/archive/all", status_code=200)
async def archive_all(request: GatewayRequest) -> bool:
    await request.gateway.library.change_all(request.actor, CURRENT, ArchiveChat(True))
    return True


@post("/unarchive/all", status_code=200)
async def unarchive_all(request: GatewayRequest) -> bool:
    await request.gateway.library.change_all(request.actor, ARCHIVED, ArchiveChat(False))
    return True


@get("/all/tags")
async def list_all_tags(request: GatewayRequest) -> list[JsonObject]:
    tags = await request.gateway.library.tags(request.actor, EVERY_CHAT.doors)
    return [_tag(tag.name, request.actor.id) for tag in tags]


@get("/{chat_id:str}/tags")
async def list_tags(request: GatewayRequest, chat_id: FromPath[str]) -> list[JsonObject]:
    return _tags(await records.load_chat(request, chat_id))


@post("/{chat_id:str}/tags", status_code=200)
async def add_tag(request: GatewayRequest, chat_id: FromPath[str]) -> list[JsonObject]:
    command = TagChat(add=((await parse_form(request, TagForm)).name,))
    return _tags(await request.gateway.library.write(chat_id, request.actor, command))


@delete("/{chat_id:str}/tags", status_code=200)
async def remove_tag(request: GatewayRequest, chat_id: FromPath[str]) -> list[JsonObject]:
    command = TagChat(remove=((await parse_form(request, TagForm)).name,))
    return _tags(await request.gateway.library.write(chat_id, request.actor, command))


@delete("/{chat_id:str}/tags/all", status_code=200)
async def remove_all_tags(request: GatewayRequest, chat_id: FromPath[str]) -> bool:
    await request.gateway.library.write(chat_id, request.actor, TagChat(replace=True))
    return True


def _tags(chat: Chat) -> list[JsonObject]:
    return [_tag(name, chat.owner) for name in chat.tags]


def _tag(name: str, owner: str) -> JsonObject:
    return {"id": tag_id(name), "name": name, "user_id": owner}


router = Router(
    "/v1/chats",
    route_handlers=[
        *(move_chat, toggle_pin, is_pinned, toggle_archive, archive_all, unarchive_all),
        *(list_all_tags, list_tags, add_tag, remove_tag, remove_all_tags),
    ],
    opt=MISSING_IS_401,
)
