"""Holds, erasures and retention."""

from typing import Annotated

from litestar import Router, delete, get, post
from litestar.params import FromPath, FromQuery, QueryParameter
from litestar.response import Stream
from litestar.types import ASGIApp
from pydantic import BaseModel

from minutebook_audit.custody import erasure_list, erasure_request, holds, retention
from minutebook_gateway.doors.native.audit_context import audit_context_for
from minutebook_gateway.web.progress import with_progress
from minutebook_gateway.web.request import GatewayRequest, require_role
from minutebook_gateway.web.unknown_fields import READS_ITS_BODY
from minutebook_runtime.progress import ProgressCallback


class HoldList(BaseModel):
    data: list[holds.HoldInfo]


@post("/holds", guards=[require_role("auditor")])
async def place_hold(request: GatewayRequest, data: holds.HoldRequest) -> holds.HoldInfo:
    """For auditors. A hold on an account or a person covers their future chats too."""
    return await holds.place_hold(await audit_context_for(request), data)


@get("/holds")
async def list_holds(request: GatewayRequest, chat: FromQuery[str | None] = None) -> HoldList:
    """For auditors and admins. With `chat`, only those that cover it."""
    return HoldList(data=await holds.list_holds(await audit_context_for(request), chat))


@delete("/holds/{hold_id:str}", status_code=200)
async def release_hold(request: GatewayRequest, hold_id: FromPath[str], reason: FromQuery[str] = "") -> holds.HoldInfo:
    """For auditors."""
    return await holds.release_hold(await audit_context_for(request), hold_id, reason)


@post("/erasures", status_code=200, guards=[require_role("admin")])
async def erase(request: GatewayRequest, data: erasure_request.ErasureRequest) -> ASGIApp:
    """For admins. Erases a chat, an account or a person, for good."""

    async def work(progress: ProgressCallback) -> erasure_request.ErasureResult:
        return await erasure_request.erase(await audit_context_for(request, progress), data)

    return await with_progress(request, work)


@get("/erasures")
async def list_erasures(request: GatewayRequest) -> Stream:
    """For admins and auditors. Every tombstone, as JSON Lines."""
    return Stream(await erasure_list.list_erasures(await audit_context_for(request)), media_type="application/jsonl")


@post("/erasures/apply", status_code=200, guards=[require_role("admin")], opt=READS_ITS_BODY)
async def apply_erasures(request: GatewayRequest, dry_run: Annotated[bool, QueryParameter()] = False) -> ASGIApp:
    """For admins. The body is such a list. Erases whatever of it a restored backup has brought back."""
    lines = (await request.body()).splitlines

    async def work(progress: ProgressCallback) -> erasure_list.ErasureListResult:
        return await erasure_list.apply_erasures(await audit_context_for(request, progress), lines, dry_run=dry_run)

    return await with_progress(request, work)


@post("/expiries", status_code=200, guards=[require_role("admin", "auditor")])
async def expire(request: GatewayRequest, data: retention.ExpiryRequest) -> ASGIApp:
    """For admins; an auditor may make a dry run. Erases the chats that are past their retention period."""

    async def work(progress: ProgressCallback) -> retention.ExpiryResult:
        return await retention.expire(
            await audit_context_for(request, progress), data, request.gateway.settings.retention
        )

    return await with_progress(request, work)


router = Router(
    "/",
    route_handlers=[place_hold, list_holds, release_hold, erase, list_erasures, apply_erasures, expire],
    tags=["Audit"],
)
