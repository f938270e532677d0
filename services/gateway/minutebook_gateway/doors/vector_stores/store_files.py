"""The files of a vector store."""

from collections.abc import Iterable
from typing import Literal

from litestar import delete, get, post
from litestar.params import FromPath
from pydantic import BaseModel

from minutebook_events.base import JsonObject
from minutebook_events.collections.fields import Attributes
from minutebook_events.errors import not_found
from minutebook_gateway.doors.vector_stores.additions import Addition, add_files
from minutebook_gateway.doors.vector_stores.objects import STATUSES, deleted_object, store_file_object
from minutebook_gateway.protocols.openai.paging import Paging, list_object
from minutebook_gateway.web.request import GatewayRequest
from minutebook_gateway.web.validation import validated
from minutebook_views.collections.catalog import CollectionFile

_FILES = "/vector_stores/{store_id:str}/files"
_FILE = _FILES + "/{file_id:str}"


class _Listing(Paging):
    filter: Literal["in_progress", "completed", "failed", "cancelled"] | None = None


class _Change(BaseModel):
    attributes: Attributes | None


@post(_FILES, status_code=200)
async def add_file(request: GatewayRequest, store_id: FromPath[str]) -> JsonObject:
    addition = validated(Addition, await request.json(), "forbid")
    await add_files(request, store_id, [addition], {})
    return store_file_object(store_id, await _held(request, store_id, addition.file_id))


@get(_FILES)
async def list_files(request: GatewayRequest, store_id: FromPath[str]) -> JsonObject:
    return page_of(request, store_id, await request.gateway.collections.files(request.actor, store_id))


@get(_FILE)
async def read_file(request: GatewayRequest, store_id: FromPath[str], file_id: FromPath[str]) -> JsonObject:
    return store_file_object(store_id, await _held(request, store_id, file_id))


@post(_FILE, status_code=200)
async def set_attributes(request: GatewayRequest, store_id: FromPath[str], file_id: FromPath[str]) -> JsonObject:
    attributes = validated(_Change, await request.json(), "forbid").attributes or {}
    await _held(request, store_id, file_id)
    await request.gateway.collections.change_place(request.actor, store_id, file_id, {"attributes": attributes})
    return store_file_object(store_id, await _held(request, store_id, file_id))


@delete(_FILE, status_code=200)
async def remove_file(request: GatewayRequest, store_id: FromPath[str], file_id: FromPath[str]) -> JsonObject:
    await request.gateway.collections.remove(request.actor, store_id, file_id)
    return deleted_object("vector_store.file.deleted", file_id)


@get(_FILE + "/content")
async def read_text(request: GatewayRequest, store_id: FromPath[str], file_id: FromPath[str]) -> JsonObject:
    """OpenAI's reference calls the list `content`, and its client reads `data`."""
    held = await _held(request, store_id, file_id)
    document = await request.gateway.files.document(request.actor, file_id)
    texts = [{"type": "text", "text": section.text} for section in document.sections]
    about = {"file_id": file_id, "filename": held.file.name, "attributes": held.place.attributes}
    page = {"object": "vector_store.file_content.page", "has_more": False, "next_page": None}
    return page | about | {"data": texts, "content": texts}


def page_of(request: GatewayRequest, store_id: str, files: Iterable[CollectionFile]) -> JsonObject:
    asked = request.query(_Listing)
    chosen, has_more = asked.choose(
        files, lambda each: each.file.id, lambda each: asked.filter in (None, STATUSES[each.status])
    )
    return list_object([store_file_object(store_id, each) for each in chosen], has_more=has_more)


async def _held(request: GatewayRequest, store_id: str, file_id: str) -> CollectionFile:
    if not (found := await request.gateway.collections.files(request.actor, store_id, file_id)):
        raise not_found("file", file_id)
    return found[0]


routes = [add_file, list_files, read_file, set_attributes, remove_file, read_text]
