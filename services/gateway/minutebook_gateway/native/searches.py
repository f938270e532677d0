"""Searches of the record: an owner's of their own chats, and an auditor's of anyone's."""

from litestar import post
from pydantic import Field

from minutebook_audit import search
from minutebook_audit.desk import Desk
from minutebook_events.errors import Refusal
from minutebook_gateway.native.desk import desk_for
from minutebook_gateway.web.call import Call
from minutebook_log.chats import observer


class Finds(search.Finds):
    notice: str | None = Field(None, description="Why nothing was found, if a name seems to be mistyped.")


@post("/searches", status_code=200, tags=["Record"])
async def search_own_chats(request: Call, data: search.Search) -> Finds:
    """The caller's own chats, deleted ones too, by person, date, model and words. It needs no `reason`."""
    desk = await desk_for(request)
    if data.account and desk.who.actor.id not in (each.id for each in desk.directory.matching(data.account)):
        raise Refusal("invalid_request", "This route searches only the caller's own chats.", param="account")
    return await answer(
        desk, data.model_copy(update={"account": desk.who.actor.id}), await search.search_own(desk, data)
    )


async def answer(desk: Desk, asked: search.Search, finds: search.Finds) -> Finds:
    if told := observer.get():
        own = desk.who.actor.id
        await told.listed(own, {found.chat_id: found.created_at for found in finds.data if found.owner == own})
    return Finds(notice=None if finds.data else await desk.why_none(asked), **dict(finds))
