"""Holds, erasures and retention."""

from typing import Annotated

from litestar import Router, delete, get, post
from litestar.params import FromPath, FromQuery, QueryParameter
from litestar.response import Stream
from litestar.types import ASGIApp
from pydantic import BaseModel

from minutebook_audit.custody import erasure_list, erasure_request, holds, retention
from minutebook_audit.progress import Progress
from minutebook_gateway.native.desk import desk_for
from minutebook_gateway.web.call import Call, only
from minutebook_gateway.web.progress import with_progress
from minutebook_gateway.web.unknown_fields import READS_ITS_BODY


class Holds(BaseModel):
    data: list[holds.HoldCard]


@post("/holds", guards=[only("auditor")])
async def place_hold(request: Call, data: holds.PlaceHold) -> holds.HoldCard:
    """For auditors. A hold on an account or a person covers their future chats too."""
    return await holds.place_hold(await desk_for(request), data)


@get("/holds")
async def list_holds(request: Call, chat: FromQuery[str | None] = None) -> Holds:
    """For auditors and admins. With `chat`, only those that cover it."""
    return Holds(data=await holds.list_holds(await desk_for(request), chat))


@delete("/holds/{hold_id:str}", status_code=200)
async def release_hold(request: Call, hold_id: FromPath[str], reason: FromQuery[str] = "") -> holds.HoldCard:
    """For auditors."""
    return await holds.release_hold(await desk_for(request), hold_id, reason)


@post("/erasures", status_code=200, guards=[only("admin")])
async def erase(request: Call, data: erasure_request.Erase) -> ASGIApp:
    """For admins. Erases a chat, an account or a person, for good."""

    async def work(progress: Progress) -> erasure_request.Erasure:
        return await erasure_request.erase(await desk_for(request, progress), data)

    return await with_progress(request, work)


@get("/erasures")
async def list_erasures(request: Call) -> Stream:
    """For admins and auditors. Every tombstone, as JSON Lines."""
    return Stream(await erasure_list.list_erasures(await desk_for(request)), media_type="application/jsonl")


@post("/erasures/apply", status_code=200, guards=[only("admin")], opt=READS_ITS_BODY)
async def apply_erasures(request: Call, dry_run: Annotated[bool, QueryParameter()] = False) -> ASGIApp:
    """For admins. The body is such a list. Erases whatever of it a restored backup has brought back."""
    lines = (await request.body()).splitlines

    async def work(progress: Progress) -> erasure_list.Applied:
        return await erasure_list.apply_erasures(await desk_for(request, progress), lines, dry_run=dry_run)

    return await with_progress(request, work)


@post("/expiries", status_code=200, guards=[only("admin", "auditor")])
async def expire(request: Call, data: retention.Expire) -> ASGIApp:
    """For admins; an auditor may make a dry run. Erases the chats that are past their retention period."""

    async def work(progress: Progress) -> retention.Expired:
        return await retention.expire(await desk_for(request, progress), data, request.gateway.settings.retention)

    return await with_progress(request, work)


router = Router(
    "/",
    route_handlers=[place_hold, list_holds, release_hold, erase, list_erasures, apply_erasures, expire],
    tags=["Audit"],
)
