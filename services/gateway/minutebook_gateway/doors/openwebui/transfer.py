"""Whole chats, many at a time: export and import."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import replace
from functools import partial

from litestar import Router, get, post
from litestar.params import FromPath
from litestar.response import Stream

from minutebook_events.chat.state import Chat
from minutebook_events.errors import Refusal
from minutebook_gateway.core.transfer.archive import CHUNK
from minutebook_gateway.core.transfer.importer import BadRecord, ImportedChat, ImportRun
from minutebook_gateway.core.transfer.report import count_into
from minutebook_gateway.doors.openwebui import records
from minutebook_gateway.doors.openwebui.lists import ARCHIVED, CURRENT, EVERY_CHAT
from minutebook_gateway.protocols.openwebui.errors import RefusalWithStatus
from minutebook_gateway.protocols.openwebui.export_record import checked_commands
from minutebook_gateway.web.request import GatewayRequest
from minutebook_views.chat_query import ChatQuery


@get("/all")
async def export_chats(request: GatewayRequest) -> Stream:
    return await _whole_chats(request, EVERY_CHAT)


@get("/all/archived")
async def export_archived(request: GatewayRequest) -> Stream:
    return await _whole_chats(request, ARCHIVED)


@get("/folder/{folder_id:str}")
async def export_folder(request: GatewayRequest, folder_id: FromPath[str]) -> Stream:
    folders = await request.gateway.library.folders(request.actor)
    folder_ids = tuple(folders.with_descendants(folders.folder(folder_id).id))
    return await _whole_chats(request, replace(CURRENT, folder_ids=folder_ids))


@post("/import", status_code=200)
async def import_chats(request: GatewayRequest) -> Stream:
    """A bad record refuses them all, before any is stored. The body may also be any file that can be imported."""
    start = partial(ImportRun, request.gateway, request.actor, checked_commands)
    try:
        await start("trial").run(_chunks(await request.body()))
        await (done := start("request")).run(_chunks(await request.body()))
    except BadRecord as bad:
        place = f"{bad.skipped.file or 'chats'}.{bad.skipped.record - 1}"
        raise RefusalWithStatus(422, f"{place}: {bad}", param=place) from None
    except Refusal as refusal:
        if refusal.problem.code != "invalid_request":
            raise
        raise RefusalWithStatus(422, str(refusal), param="chats") from None
    return Stream(_array(_imported(request, done.arrived)), media_type="application/json")


async def _chunks(body: bytes) -> AsyncIterator[bytes]:
    for start in range(0, len(body), CHUNK):
        yield body[start : start + CHUNK]
        await asyncio.sleep(0)


async def _imported(request: GatewayRequest, arrived: list[ImportedChat]) -> AsyncIterator[bytes]:
    for chat_id, notes in arrived:
        note_fields = {"import_notes": count_into([], notes)} if notes else {}
        yield await records.encode_chat(await records.load_chat(request, chat_id), **note_fields)


async def _whole_chats(request: GatewayRequest, query: ChatQuery) -> Stream:
    chats = request.gateway.library.each(request.actor, query)
    first = await anext(chats, None)  # Done before streaming starts, so that a failure can still be an HTTP status.
    if "ndjson" in request.headers.get("accept", "").lower():
        return Stream((record + b"\n" async for record in _records(first, chats)), media_type="application/x-ndjson")
    return Stream(_array(_records(first, chats)), media_type="application/json")


async def _records(chat: Chat | None, rest: AsyncIterator[Chat]) -> AsyncIterator[bytes]:
    while chat:
        yield await records.encode_chat(chat)
        chat = await anext(rest, None)


async def _array(items: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    yield b"[" + await anext(items, b"")
    async for item in items:
        yield b"," + item
    yield b"]"


router = Router("/v1/chats", route_handlers=[export_chats, export_archived, export_folder, import_chats])
