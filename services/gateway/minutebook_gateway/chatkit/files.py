"""Attachments: both ways to upload one, and the pictures of a thread."""

from litestar import Response, get, post, route
from litestar.params import FromPath

from minutebook_events.base import JsonObject
from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal
from minutebook_gateway.chatkit import requests
from minutebook_gateway.chatkit.links import link, opened
from minutebook_gateway.chatkit.loading import thread_chat
from minutebook_gateway.chatkit.thread import attachment_of
from minutebook_gateway.core.attachments import Upload
from minutebook_gateway.web.authentication import OPEN
from minutebook_gateway.web.call import Call
from minutebook_gateway.web.files import FORM, check_announced_size, served, uploaded


async def create_attachment(call: Call, params: requests.CreateAttachment) -> JsonObject:
    call.gateway.attachments.check_size(params.size)
    upload = Upload.of(params.name, params.mime_type)
    id = await call.gateway.attachments.declare(call.actor, upload)
    url = link(call, "uploads", call.actor, attachment=id, size=params.size)
    return _record(call, call.actor, id, upload) | {"upload_descriptor": {"url": url, "method": "PUT", "headers": {}}}


async def delete_attachment(call: Call, params: requests.DeleteAttachment) -> JsonObject:
    await call.gateway.attachments.delete(call.actor, params.attachment_id)
    return {}


@post("/files", status_code=200)
async def upload_at_once(request: Call) -> JsonObject:
    upload, attachments = await uploaded(request), request.gateway.attachments
    await attachments.fill(request.actor, id := await attachments.declare(request.actor, upload), upload.file.data)
    return _record(request, request.actor, id, upload)


@route("/uploads/{token:str}", http_method=["PUT", "POST"], status_code=200, opt=OPEN)
async def upload_declared(request: Call, token: FromPath[str]) -> JsonObject:
    actor, claims = opened(request, "uploads", token)
    check_announced_size(request)
    is_form = request.content_type[0].lower() == FORM
    data = (await uploaded(request)).file.data if is_form else await request.body()
    if len(data) > claims["size"]:
        raise Refusal("request_too_large", f"The file is larger than the {claims['size']} bytes that were declared.")
    upload = await request.gateway.attachments.fill(actor, claims["attachment"], data)
    return _record(request, actor, claims["attachment"], upload)


@get("/files/{token:str}", opt=OPEN)
async def read_file(request: Call, token: FromPath[str]) -> Response[bytes]:
    actor, claims = opened(request, "files", token)
    if "attachment" in claims:
        return served((await request.gateway.attachments.read(actor, claims["attachment"])).file)
    chat, _ = await thread_chat(request.gateway, claims["chat"], actor)
    return served(await request.gateway.log.files.get(f"chat.{chat.id}", claims["url"]))


def _record(call: Call, actor: Actor, id: str, upload: Upload) -> JsonObject:
    return attachment_of(id, upload.name, upload.file.media_type, link(call, "files", actor, attachment=id))
