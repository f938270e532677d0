"""Searching, reading and exporting anyone's chats; the trail; usage."""

from contextlib import suppress
from typing import Literal

from litestar import Router, get, post
from litestar.params import FromPath, FromQuery
from litestar.response import Stream

from minutebook_audit import search, trail, usage
from minutebook_audit.export.exporting import Export, export
from minutebook_audit.export.formats import MEDIA_TYPES, SUFFIXES
from minutebook_audit.looks import look
from minutebook_events.audit.erasure import erased
from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal
from minutebook_gateway.native import searches
from minutebook_gateway.native.chat_shapes import WholeChat
from minutebook_gateway.native.desk import desk_for, from_the_query
from minutebook_gateway.web.call import Call, only
from minutebook_gateway.web.unknown_fields import query_of

_GATEWAY = Actor(kind="service", id="gateway")


class _UsageRequest(usage.UsageQuery):
    format: Literal["json", "csv"] = "json"


@post("/audit/searches", status_code=200, guards=[only("auditor")])
async def search_chats(request: Call, data: search.Search) -> searches.Finds:
    """For auditors, who give a `reason`. Anyone's chats, hidden ones too, the newest first."""
    desk = await desk_for(request)
    return await searches.answer(desk, data, await search.search(desk, data))


@get("/audit/chats/{chat_id:str}", guards=[only("auditor")])
async def read_any_chat(request: Call, chat_id: FromPath[str], reason: FromQuery[str] = "") -> WholeChat:
    """For auditors, who give a `reason`. Anyone's chat as it stands."""
    desk = await desk_for(request)
    facts = await desk.chat(chat_id)
    if facts.tombstone:
        raise erased("chat")
    await look(desk.log, desk.who, chat_id, facts.owner, how="read", reason=reason)
    return WholeChat.of(*await request.gateway.reading.chat(chat_id, _GATEWAY))


@get("/audit/trail", opt=query_of(trail.TrailQuery))
async def read_trail(request: Call) -> trail.Trail:
    """For auditors and admins. Takes `chat`, `account`, `person`, `event`, `since`, `until`, `limit` and `before`."""
    with suppress(Refusal):
        await request.gateway.maker_looks.hand_in()
    return await trail.read_trail(await desk_for(request), from_the_query(request, trail.TrailQuery))


@post("/exports", status_code=200)
async def export_chats(request: Call, data: Export) -> Stream:
    """The caller's own chats or, for an auditor who gives a `reason`, anyone's."""
    chunks = await export(await desk_for(request), data, request.gateway.settings)
    return Stream(chunks, status_code=200, media_type=MEDIA_TYPES[data.format], headers=_saved(SUFFIXES[data.format]))


@get("/usage", opt=query_of(_UsageRequest))
async def read_usage(request: Call) -> Stream:
    """Everyone's for admins and auditors. Takes `account`, `person`, `model`, `since`, `until` and `format=csv`."""
    asked = from_the_query(request, _UsageRequest)
    rows = await usage.usage(await desk_for(request), asked)
    if asked.format == "csv":
        return Stream(usage.as_csv(rows), media_type="text/csv", headers=_saved(".csv"))
    return Stream(usage.as_json(rows), media_type="application/json")


def _saved(suffix: str) -> dict[str, str]:
    return {"content-disposition": f'attachment; filename="minutebook{suffix}"', "x-content-type-options": "nosniff"}


router = Router("/", route_handlers=[search_chats, read_any_chat, read_trail, export_chats, read_usage], tags=["Audit"])
