"""Lists of items."""

from collections.abc import Container, Iterable
from typing import Literal

from pydantic import Field

from minutebook_events.base import JsonObject
from minutebook_events.errors import Refusal
from minutebook_gateway.web.fields import LenientModel
from minutebook_gateway.web.request import GatewayRequest
from minutebook_gateway.web.validation import validated


class _Paging(LenientModel):
    after: str | None = None
    limit: int = Field(20, ge=1, le=100)
    order: Literal["asc", "desc"] = "desc"


def page(request: GatewayRequest, oldest_first: Iterable[JsonObject], removed: Container[str] = ()) -> JsonObject:
    """A `removed` item is not listed, but still serves as a cursor: clients delete as they page."""
    paging = validated(_Paging, dict(request.query_params))
    items = list(oldest_first)[:: 1 if paging.order == "asc" else -1]
    if paging.after:
        start = next((index for index, item in enumerate(items, 1) if item["id"] == paging.after), None)
        if start is None:
            raise Refusal("not_found", f"There is no item {paging.after[:100]!r} in this list.", param="after")
        items = items[start:]
    items = [item for item in items if item["id"] not in removed]
    return list_object(items[: paging.limit], has_more=len(items) > paging.limit)


def list_object(items: list[JsonObject], *, has_more: bool = False) -> JsonObject:
    first, last = (items[0]["id"], items[-1]["id"]) if items else (None, None)
    return {"object": "list", "data": items, "first_id": first, "last_id": last, "has_more": has_more}
