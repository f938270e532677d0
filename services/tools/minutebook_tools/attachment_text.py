"""Reads the files in a reply's input. The model sees their text, so guardrails must check it too."""

from base64 import b64decode
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import unquote_to_bytes

from minutebook_events.chat.guardrail_texts import Passage
from minutebook_events.chat.passages import Words
from minutebook_events.errors import Refusal
from minutebook_events.parts import STORED, File
from minutebook_events.plain_text import text_in
from minutebook_log.record.files import FileStore, StoredFile
from minutebook_runtime.concurrency import in_thread_if_large


async def with_files_read(files: FileStore, chat_id: str, words: Iterable[Words]) -> list[Passage]:
    """A file gives its text, or nothing if it is not text."""
    passages: list[Passage] = []
    for each in words:
        if not isinstance(each, File):
            passages.append(each)
        elif file := await _opened(files, chat_id, each.url):
            text = await in_thread_if_large(len(file.data), text_in, file.data, file.media_type)
            passages += [(text,)] if text else []
    return passages


async def _opened(files: FileStore, chat_id: str, url: str) -> StoredFile | None:
    if not url.startswith(STORED):
        return await in_thread_if_large(len(url), _inline, url)
    try:
        return await files.get(f"chat.{chat_id}", url)
    except Refusal as refusal:
        if refusal.problem.code != "not_found":
            raise
        return None


def _inline(url: str) -> StoredFile | None:
    """Decodes a data URL or, as some clients send it, bare base64. Any other URL is never fetched."""
    head, _, body = url.partition(",") if url[:5].lower() == "data:" else ("data:;base64", "", url)
    with suppress(ValueError):
        is_base64 = head.lower().endswith(";base64")
        return StoredFile(head[5:].lower(), b64decode(body + "==") if is_base64 else unquote_to_bytes(body))
    return None
