"""An owner's search of their own record."""

from litestar import post

from minutebook_audit import search
from minutebook_gateway.native.desk import desk_for
from minutebook_gateway.web.call import Call


@post("/searches", status_code=200, tags=["Record"])
async def search_own_chats(request: Call, data: search.Search) -> search.Finds:
    """The caller's own chats, deleted ones too, by person, date, model and words. It needs no `reason`."""
    return await search.search_own(await desk_for(request), data)
