"""Pictures that a server sent. Their type is read from their bytes, since a browser will be given both."""

import base64
import re

from minutebook_events.parts import Image
from minutebook_tools.base import RunningCall, ToolError

_SIGNATURES = {"png": rb"\x89PNG\r\n", "jpeg": rb"\xff\xd8\xff", "webp": rb"RIFF.{4}WEBP", "gif": rb"GIF8[79]a"}


def decode_base64(text: str) -> bytes:
    """Base64, bare or as a data URL."""
    try:
        return base64.b64decode(text.rpartition(",")[2] + "==")
    except ValueError:
        raise ToolError("The server's image is not valid base64.") from None


def format_of(data: bytes) -> str:
    for name, signature in _SIGNATURES.items():
        if re.match(signature, data, re.DOTALL):
            return name
    raise ToolError("The server's image is not a PNG, JPEG, WebP or GIF.")


async def store_image(data: bytes, running: RunningCall, number: int = 0) -> Image:
    return Image(id=f"img_{running.step_id}_{number}", url=await running.store(f"image/{format_of(data)}", data))
