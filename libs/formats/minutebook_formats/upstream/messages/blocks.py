"""Our parts, as content blocks."""

from base64 import b64decode
from collections.abc import Iterable

from minutebook_events.base import JsonObject
from minutebook_events.errors import Refusal
from minutebook_events.json_text import json_object_in
from minutebook_events.json_values import without_nulls
from minutebook_events.opaque import fields_for
from minutebook_events.parts import Carrier, File, Image, Part, Reasoning, Text, ToolCall, ToolResult
from minutebook_events.plain_text import decode_text
from minutebook_formats.upstream.messages.marks import API, without_marks

_PDF = "application/pdf"
_BY_BEGINNING = {
    "/9j/": "image/jpeg",
    "iVBOR": "image/png",
    "R0lGOD": "image/gif",
    "UklGR": "image/webp",
    "JVBER": _PDF,
}
"""Anthropic refuses a media type that the bytes contradict, and other APIs' clients often send one."""


def blocks_of(parts: Iterable[Part], provider: str) -> list[JsonObject]:
    return [block for part in parts if isinstance(part, Carrier) and (block := _block(part, provider))]


def text_block(text: str) -> JsonObject:
    return {"type": "text", "text": text}


def is_blank(block: JsonObject) -> bool:
    return block["type"] == "text" and not str(block.get("text", "")).strip()


def _block(part: Carrier, provider: str) -> JsonObject | None:
    rest: JsonObject = {}
    if part.opaque:
        mark = fields_for(part.opaque, "chat", provider).get("cache_control")  # As OpenRouter's clients send it.
        rest = without_nulls(cache_control=mark) | without_marks(fields_for(part.opaque, API, provider))
    if "type" in rest:
        return rest
    match part:
        case Text() if part.text:
            return text_block(part.text) | rest | {"text": part.text}
        case Reasoning() if "signature" in rest:
            return {"type": "thinking"} | rest | {"thinking": part.text}
        case Image():
            return {"type": "image"} | rest | {"source": _source(part.url)}
        case File():
            return {"type": "document"} | rest | {"source": _document(part)} | without_nulls(title=part.name or None)
        case ToolCall():
            call = {"id": part.id, "name": part.name, "input": json_object_in(part.arguments) or {}}
            return {"type": "tool_use"} | rest | call
        case ToolResult():
            content = [block for block in blocks_of(part.content, provider) if not is_blank(block)]
            if part.is_error and not content:
                content = [text_block("The tool failed.")]
            own = without_nulls(tool_use_id=part.call_id, content=content or None, is_error=part.is_error or None)
            return {"type": "tool_result"} | rest | own
    return None


def _source(url: str) -> JsonObject:
    if url[:8].lower().startswith(("http://", "https://")):
        return {"type": "url", "url": url}
    head, _, data = url.partition(",") if url.startswith("data:") else ("", "", url)
    seen = next((kind for beginning, kind in _BY_BEGINNING.items() if data.startswith(beginning)), None)
    return {"type": "base64", "media_type": seen or head.removeprefix("data:").partition(";")[0], "data": data}


def _document(file: File) -> JsonObject:
    source = _source(file.url)
    if (kind := source.get("media_type", _PDF)) == _PDF:
        return source
    name = (file.name or kind)[:100]
    if not (kind.startswith("text/") or kind.endswith(("json", "xml", "yaml"))):
        raise Refusal("invalid_request", f"This model reads PDFs and text files, and {name!r} is neither.")
    try:
        text = decode_text(b64decode(source["data"]), file.url.partition(",")[0].removesuffix(";base64"))
    except ValueError:
        raise Refusal("invalid_request", f"The data of the file {name!r} is not base64.") from None
    return {"type": "text", "media_type": "text/plain", "data": text}
