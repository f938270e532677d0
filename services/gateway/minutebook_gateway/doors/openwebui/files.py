"""Files. Each is a kept file, and its text is extracted while it is uploaded."""

from fnmatch import fnmatchcase
from typing import Annotated

from litestar import Response, Router, delete, get, post
from litestar.params import FromPath, FromQuery, QueryParameter

from minutebook_events.base import JsonObject
from minutebook_events.collections.kept_file import KeptFile
from minutebook_events.errors import not_found
from minutebook_gateway.core.attachments import Upload
from minutebook_gateway.doors.openwebui.errors import parse_form
from minutebook_gateway.protocols.openwebui.errors import RefusalWithStatus
from minutebook_gateway.protocols.openwebui.extras_keys import META
from minutebook_gateway.protocols.openwebui.values import seconds
from minutebook_gateway.web.fields import LenientModel
from minutebook_gateway.web.files import file_response, read_upload
from minutebook_gateway.web.request import GatewayRequest, json_object
from minutebook_gateway.web.responder import sse_frame

_PAGE = 50


class ContentForm(LenientModel):
    content: str


class NameForm(LenientModel):
    filename: str


@post(status_code=200)
async def upload_file(request: GatewayRequest) -> JsonObject:
    upload, gateway = await read_upload(request), request.gateway
    sent = (await request.form()).get("metadata") or {}
    metadata = sent if isinstance(sent, dict) else json_object(str(sent))
    if metadata.get("directory_id"):
        raise no_directories("metadata.directory_id")
    if knowledge_id := str(metadata.get("knowledge_id") or ""):
        await gateway.collections.writable(request.actor, knowledge_id)
        await gateway.file_search.check_may_index(request.actor)
    file = await gateway.files.create(request.actor, upload, extras={META: metadata})
    if knowledge_id:
        await gateway.collections.add(request.actor, knowledge_id, file.id)
    return {"status": True} | file_record(file)


@get()
async def list_files(
    request: GatewayRequest, content: FromQuery[bool] = True, page: Annotated[int, QueryParameter(ge=1)] = 1
) -> JsonObject:
    files = (await request.gateway.files.own(request.actor))[::-1]
    items = [await _record(request, file, has_text=content) for file in files[(page - 1) * _PAGE : page * _PAGE]]
    return {"items": items, "total": len(files)}


@get("/search")
async def search_files(
    request: GatewayRequest,
    filename: Annotated[str, QueryParameter(max_length=1000)],
    content: FromQuery[bool] = True,
    skip: Annotated[int, QueryParameter(ge=0)] = 0,
    limit: Annotated[int, QueryParameter(ge=1, le=1000)] = 100,
) -> list[JsonObject]:
    own = reversed(await request.gateway.files.own(request.actor))
    if not (files := [file for file in own if fnmatchcase(file.name.casefold(), filename.casefold())]):
        raise not_found("file", filename)
    return [await _record(request, file, has_text=content) for file in files[skip : skip + limit]]


@get("/count")
async def count_files(request: GatewayRequest) -> int:
    return len(await request.gateway.files.own(request.actor))


@delete("/all", status_code=200)
async def delete_own_files(request: GatewayRequest) -> JsonObject:
    for file in await request.gateway.files.own(request.actor):
        await request.gateway.files.delete(request.actor, file.id)
    return {"message": "Your files were deleted."}


@get("/{file_id:str}")
async def read_file(request: GatewayRequest, file_id: FromPath[str]) -> JsonObject:
    return await _record(request, await request.gateway.files.get(request.actor, file_id), has_text=True)


@delete("/{file_id:str}", status_code=200)
async def delete_file(request: GatewayRequest, file_id: FromPath[str]) -> JsonObject:
    await request.gateway.files.delete(request.actor, file_id)
    return {"message": "The file was deleted."}


@get("/{file_id:str}/process/status")
async def read_status(
    request: GatewayRequest, file_id: FromPath[str], stream: FromQuery[bool] = False
) -> Response[JsonObject | bytes]:
    status = _status(await request.gateway.files.get(request.actor, file_id))
    return Response(sse_frame(status), media_type="text/event-stream") if stream else Response(status)


@get("/{file_id:str}/data/content")
async def read_text(request: GatewayRequest, file_id: FromPath[str]) -> JsonObject:
    return {"content": await _text(request, file_id)}


@post("/{file_id:str}/data/content/update", status_code=200)
async def replace_text(request: GatewayRequest, file_id: FromPath[str]) -> JsonObject:
    """The text becomes the file's next version."""
    text = (await parse_form(request, ContentForm)).content
    await request.gateway.files.store_version(
        request.actor, file_id, Upload.of("text.txt", "text/plain", text.encode())
    )
    return {"content": text}


@get(["/{file_id:str}/content", "/{file_id:str}/content/{file_name:str}"])
async def download(request: GatewayRequest, file_id: FromPath[str]) -> Response[bytes]:
    return file_response((await request.gateway.files.content(request.actor, file_id)).file)


@post("/{file_id:str}/rename", status_code=200)
async def rename_file(request: GatewayRequest, file_id: FromPath[str]) -> JsonObject:
    name = (await parse_form(request, NameForm)).filename
    return file_record(await request.gateway.files.change(request.actor, file_id, name=name))


def file_record(file: KeptFile) -> JsonObject:
    meta = {"name": file.name, "content_type": file.latest.media_type, "size": file.latest.size}
    return {
        "id": file.id,
        "user_id": file.owner,
        "hash": file.latest.sha256,
        "filename": file.name,
        "data": _status(file),
        "meta": meta | {"data": file.extras.get(META, {})},
        "created_at": seconds(file.created_at),
        "updated_at": seconds(file.updated_at),
    }


def no_directories(param: str) -> RefusalWithStatus:
    return RefusalWithStatus(400, f"{param}: A knowledge base has no directories here.", param=param)


def _status(file: KeptFile) -> JsonObject:
    if unread := file.latest.unread:
        return {"status": "failed", "error": f"The file cannot be read: {unread.detail}."}
    return {"status": "completed"}


async def _record(request: GatewayRequest, file: KeptFile, *, has_text: bool) -> JsonObject:
    text = {"content": await _text(request, file.id)} if has_text and not file.latest.unread else {}
    return file_record(file) | {"data": _status(file) | text}


async def _text(request: GatewayRequest, file_id: str) -> str:
    return (await request.gateway.files.document(request.actor, file_id)).text


_ON_ALL = [upload_file, list_files, search_files, count_files, delete_own_files]
_ON_ONE = [read_file, delete_file, read_status, read_text, replace_text, download, rename_file]
router = Router("/v1/files", route_handlers=[*_ON_ALL, *_ON_ONE])
