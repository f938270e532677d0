"""What is in the files of a reply's input. A model reads that too, so its guardrails must."""

from base64 import b64decode
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import unquote_to_bytes

from minutebook_events.chat.state import Message
from minutebook_events.errors import Refusal
from minutebook_events.parts import STORED, File, Image
from minutebook_events.plain_text import text_in
from minutebook_log.files import Files, StoredFile
from minutebook_log.service import aside_if_large


async def attached_texts(files: Files, chat_id: str, messages: Iterable[Message]) -> list[str]:
    """The name of each, and the text of those that are text."""
    texts: list[str | None] = []
    for part in (part for message in messages for part in message.parts if isinstance(part, Image | File)):
        texts.append(part.name)
        if isinstance(part, File) and (file := await _opened(files, chat_id, part.url)):
            texts.append(await aside_if_large(len(file.data), text_in, file.data, file.media_type))
    return [text for text in texts if text]


async def _opened(files: Files, chat_id: str, url: str) -> StoredFile | None:
    if not url.startswith(STORED):
        return await aside_if_large(len(url), _inline, url)
    try:
        return await files.get(f"chat.{chat_id}", url)
    except Refusal as refusal:
        if refusal.problem.code != "not_found":
            raise
        return None


def _inline(url: str) -> StoredFile | None:
    """A data URL or, as some clients send it, bare base64. Any other URL is never fetched."""
    head, _, body = url.partition(",") if url[:5].lower() == "data:" else ("data:;base64", "", url)
    with suppress(ValueError):
        is_base64 = head.lower().endswith(";base64")
        return StoredFile(head[5:].lower(), b64decode(body + "==") if is_base64 else unquote_to_bytes(body))
    return None
