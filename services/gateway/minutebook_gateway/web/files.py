"""Takes files in, and serves them so that none can run as a page of ours."""

from collections.abc import Collection

from litestar import Response
from litestar.datastructures import UploadFile
from litestar.exceptions import HTTPException

from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal
from minutebook_events.json_text import repair_surrogates
from minutebook_gateway.core.attachments import PICTURES, Upload
from minutebook_gateway.web.request import GatewayRequest
from minutebook_log.record.files import StoredFile

FORM = "multipart/form-data"

_ROOM_FOR_A_FORM = 16 * 1024
_INERT = {
    "content-security-policy": "default-src 'none'; sandbox",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "private, no-store",
}


def file_response(file: StoredFile) -> Response[bytes]:
    """Anything but a plain picture is a download. An SVG still shows in an <img>, where its scripts do not run."""
    media_type = file.media_type.partition(";")[0].strip()
    headers = _INERT | {"content-disposition": "inline" if media_type in PICTURES else "attachment"}
    is_image = media_type.startswith("image/") and media_type.isascii() and media_type.isprintable()
    return Response(file.data, media_type=media_type if is_image else "application/octet-stream", headers=headers)


def check_announced_size(request: GatewayRequest) -> None:
    """Checks the declared size before the body is read."""
    request.gateway.attachments.check_size((request.content_length or 0) - _ROOM_FOR_A_FORM)


async def checked(
    request: GatewayRequest, actor: Actor, upload: Upload, model: str | None = None, tool_ids: Collection[str] = ()
) -> Upload:
    """Reads an upload's text, or refuses it. Unless a model is named, it is for the caller's default one."""
    if assistant := request.gateway.turns.assistants.find(actor, model):
        agendas = request.gateway.turns.agendas
        tool_ids = [*tool_ids, *(id for id in assistant.settings.tool_ids if agendas.may_use(actor, id))]
    try:
        model = request.gateway.models.chosen(actor, model)
    except Refusal:
        if model:
            raise
    return await request.gateway.attachments.checked(actor, upload, model, tool_ids)


async def read_upload(request: GatewayRequest) -> Upload:
    """The field `file` of a form."""
    check_announced_size(request)
    try:
        field = (await request.form()).get("file") if request.content_type[0].lower() == FORM else None
    except (HTTPException, LookupError, ValueError) as error:
        if getattr(error, "status_code", None) == 413:
            raise
        raise Refusal("invalid_request", f"The body cannot be read as {FORM}.") from None
    if field and len((await request.form()).getall("file")) > 1:
        raise Refusal("invalid_request", "Send one file at a time.", param="file")
    if not isinstance(field, UploadFile):
        raise Refusal("invalid_request", f"Send the file as the field `file` of a {FORM} body.", param="file")
    upload = Upload.of(repair_surrogates(field.filename), field.content_type or "", await field.read())
    request.gateway.attachments.check_size(len(upload.file.data))
    return upload
