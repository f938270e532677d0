"""Importing and exporting an account's chats."""

from litestar import Router, get, post
from litestar.params import FromQuery
from litestar.response import Stream

from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal, not_found
from minutebook_gateway.core.transfer.exporter import export_lines
from minutebook_gateway.core.transfer.importer import ImportRun
from minutebook_gateway.core.transfer.report import ImportReport
from minutebook_gateway.protocols.openwebui.export_record import checked_commands
from minutebook_gateway.web.request import GatewayRequest
from minutebook_views.chat_query import ChatQuery


@post("/import", status_code=200, request_max_body_size=None)
async def import_chats(
    request: GatewayRequest, owner: FromQuery[str | None] = None, probe: FromQuery[bool] = False
) -> ImportReport:
    """The body is an export, as JSON or a zip: ChatGPT's, Claude's, LibreChat's, Open WebUI's or ours.

    An admin may name whose chats they become. A `probe` checks only the key and the owner, and takes no body.
    """
    actor = await _acting_for(request, owner) if owner else request.actor
    if probe:
        if await anext(request.stream(), b""):
            raise Refusal("invalid_request", "A probe imports nothing, so it takes no body.", param="probe")
        return ImportReport()
    return await ImportRun(request.gateway, actor, checked_commands).run(request.stream())


@get("/export", media_type="application/x-ndjson")
async def export_chats(request: GatewayRequest, door: FromQuery[list[str] | None] = None) -> Stream:
    """The caller's folders and chats, with their files, as JSON Lines."""
    query = ChatQuery(doors=tuple(door or ()), order="created", descending=False)
    # Done before streaming starts, so that a failure can still be an HTTP status.
    await request.gateway.library.find(request.actor, ChatQuery(limit=0))
    return Stream(export_lines(request.gateway, request.actor, query), media_type="application/x-ndjson")


async def _acting_for(request: GatewayRequest, owner: str) -> Actor:
    """The entries name the admin's own key, so the record shows who brought the chats in."""
    request.user.require("admin")
    directory = request.gateway.authenticator.directory
    await directory.catch_up()
    if (account := directory.find(owner)) is None:
        raise not_found("account", owner)
    return request.actor.model_copy(update={"id": account.id})


router = Router("/chats", route_handlers=[import_chats, export_chats], tags=["Chats"])
