"""Lists of chats, and search."""

from dataclasses import replace
from typing import Annotated, Literal, TypeAlias

from litestar import Router, get, post
from litestar.params import FromPath, FromQuery, QueryParameter
from pydantic import Field

from minutebook_events.base import JsonObject
from minutebook_events.chat.metadata import tag_id
from minutebook_gateway.doors.openwebui.errors import parse_form
from minutebook_gateway.doors.openwebui.tasks import with_tasks
from minutebook_gateway.protocols.openwebui.extras_keys import DOOR
from minutebook_gateway.protocols.openwebui.to_document import row_of
from minutebook_gateway.web.fields import LenientModel
from minutebook_gateway.web.request import GatewayRequest
from minutebook_views.chat_query import ChatQuery

EVERY_CHAT = ChatQuery(doors=(DOOR, "native"))
CURRENT, ARCHIVED = replace(EVERY_CHAT, archived=False), replace(EVERY_CHAT, archived=True)

Page: TypeAlias = Annotated[int | None, QueryParameter(ge=1, lt=2**31)]
Rows: TypeAlias = list[JsonObject]

_ORDERS: dict[str, Literal["updated", "created", "title"]] = {"created_at": "created", "title": "title"}


class TagFilter(LenientModel):
    name: str
    skip: int = Field(0, ge=0, lt=2**31)
    limit: int = Field(50, ge=0, lt=2**31)


@get(["/", "/list"])
async def list_chats(
    request: GatewayRequest,
    page: Page = None,
    include_pinned: FromQuery[bool] = False,
    include_folders: FromQuery[bool] = False,
) -> Rows:
    query = replace(CURRENT, pinned=None if include_pinned else False, filed=None if include_folders else False)
    return await _rows(request, _paged(query, page))


@get("/folder/{folder_id:str}/list")
async def list_folder(request: GatewayRequest, folder_id: FromPath[str], page: Page = None) -> Rows:
    await request.gateway.library.check_folder(request.actor, folder_id)
    return await _rows(request, _paged(replace(CURRENT, folder_ids=(folder_id,), pinned=False), page or 1, 10))


@get("/pinned")
async def list_pinned(request: GatewayRequest) -> Rows:
    return await _rows(request, replace(CURRENT, pinned=True))


@get("/archived")
async def list_archived(
    request: GatewayRequest,
    page: Page = None,
    title: Annotated[str | None, QueryParameter(name="query")] = None,
    order_by: FromQuery[Literal["updated_at", "created_at", "title"]] = "updated_at",
    direction: FromQuery[Literal["asc", "desc", "ASC", "DESC"]] = "desc",
) -> Rows:
    order, descending = _ORDERS.get(order_by, "updated"), direction.lower() == "desc"
    return await _rows(
        request, _paged(replace(ARCHIVED, title=title or None, order=order, descending=descending), page)
    )


@get("/archived/count")
async def count_archived(request: GatewayRequest) -> int:
    return await request.gateway.library.count(request.actor, ARCHIVED)


@post("/tags", status_code=200)
async def list_tagged(request: GatewayRequest) -> Rows:
    body = await parse_form(request, TagFilter)
    return await _rows(request, replace(EVERY_CHAT, tags=(tag_id(body.name),), offset=body.skip, limit=body.limit))


@get("/search")
async def search(request: GatewayRequest, text: FromQuery[str] = "", page: Page = None) -> Rows:
    query = await request.gateway.library.searched(request.actor, text, CURRENT)
    return await _rows(request, _paged(query, page or 1))


def _paged(query: ChatQuery, page: int | None, size: int = 60) -> ChatQuery:
    return query if page is None else replace(query, limit=size, offset=(page - 1) * size)


async def _rows(request: GatewayRequest, query: ChatQuery) -> Rows:
    found = await request.gateway.library.find(request.actor, query)
    active = await with_tasks(request, [each.chat.id for each in found if each.chat.active])
    return [
        row_of(each.chat) | {"active": each.chat.id in active, "snippet": each.snippet, "last_read_at": None}
        for each in found
    ]


router = Router(
    "/v1/chats",
    route_handlers=[list_chats, list_folder, list_pinned, list_archived, count_archived, list_tagged, search],
)
