"""Whole chats, many at a time: export and import."""

from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Any

from litestar import Router, get, post
from litestar.params import FromPath
from litestar.response import Stream

from minutebook_events.chat.commands import ChatCommand
from minutebook_events.chat.state import Chat
from minutebook_events.errors import Refusal
from minutebook_events.folders import Folders
from minutebook_gateway.core.ids import Ids
from minutebook_gateway.openwebui import records
from minutebook_gateway.openwebui.errors import Declined, form
from minutebook_gateway.openwebui.importing import commands_of
from minutebook_gateway.openwebui.lists import ARCHIVED, CURRENT, EVERY_CHAT
from minutebook_gateway.openwebui.records import Json
from minutebook_gateway.web.call import Call
from minutebook_gateway.web.fields import Lenient
from minutebook_views.chat_query import ChatQuery


class ImportForm(Lenient):
    chats: list[Any]


@get("/all")
async def export_chats(request: Call) -> Stream:
    return await _whole_chats(request, EVERY_CHAT)


@get("/all/archived")
async def export_archived(request: Call) -> Stream:
    return await _whole_chats(request, ARCHIVED)


@get("/folder/{folder_id:str}")
async def export_folder(request: Call, folder_id: FromPath[str]) -> Stream:
    folders = await request.gateway.library.folders(request.actor)
    folder_ids = tuple(folders.with_descendants(folders.folder(folder_id).id))
    return await _whole_chats(request, replace(CURRENT, folder_ids=folder_ids))


@post("/import")
async def import_chats(request: Call) -> Json:
    """A bad record refuses them all, before any is stored."""
    body, folders = await form(request, ImportForm), await request.gateway.library.folders(request.actor)
    plans = await request.aside_if_large(_plans, body.chats, folders)
    imported = [await records.encoded(await records.merged(request, id, commands)) for id, commands in plans.items()]
    return records.json(b"[%b]" % b",".join(imported))


def _plans(chats: list[Any], folders: Folders) -> dict[str, list[ChatCommand]]:
    plans = {}
    for index, record in enumerate(chats):
        chat_id = Ids().make("chat")
        try:
            plans[chat_id] = commands_of(record, chat_id, folders)
        except Refusal as refusal:
            raise Declined(422, f"chats.{index}: {refusal}", param=f"chats.{index}") from None
    return plans


async def _whole_chats(request: Call, query: ChatQuery) -> Stream:
    chats = request.gateway.library.each(request.actor, query)
    first = await anext(chats, None)  # While a failure can still be a status.
    if "ndjson" in request.headers.get("accept", "").lower():
        return Stream((record + b"\n" async for record in _records(first, chats)), media_type="application/x-ndjson")
    return Stream(_array(_records(first, chats)), media_type="application/json")


async def _records(chat: Chat | None, rest: AsyncIterator[Chat]) -> AsyncIterator[bytes]:
    while chat:
        yield await records.encoded(chat)
        chat = await anext(rest, None)


async def _array(items: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    yield b"[" + await anext(items, b"")
    async for item in items:
        yield b"," + item
    yield b"]"


router = Router("/v1/chats", route_handlers=[export_chats, export_archived, export_folder, import_chats])
