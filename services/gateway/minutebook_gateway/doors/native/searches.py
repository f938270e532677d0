"""Searches of the record: an owner's of their own chats, and an auditor's of anyone's."""

from litestar import post
from pydantic import Field

from minutebook_audit import search
from minutebook_audit.context import AuditContext
from minutebook_events.errors import Refusal
from minutebook_gateway.doors.native.audit_context import audit_context_for
from minutebook_gateway.web.request import GatewayRequest


class OwnSearchResults(search.SearchResults):
    notice: str | None = Field(None, description="Why nothing was found, if a name seems to be mistyped.")


@post("/searches", status_code=200, tags=["Record"])
async def search_own_chats(request: GatewayRequest, data: search.SearchRequest) -> OwnSearchResults:
    """The caller's own chats, deleted ones too, by person, date, model and words. It needs no `reason`."""
    audit = await audit_context_for(request)
    if data.account and audit.principal.actor.id not in (each.id for each in audit.directory.matching(data.account)):
        raise Refusal("invalid_request", "This route searches only the caller's own chats.", param="account")
    found = await request.gateway.audited.search_own(audit, data)
    return await search_response(audit, data.model_copy(update={"account": audit.principal.actor.id}), found)


async def search_response(
    audit: AuditContext, asked: search.SearchRequest, finds: search.SearchResults
) -> OwnSearchResults:
    return OwnSearchResults(notice=None if finds.data else await audit.explain_no_results(asked), **dict(finds))
