"""Puts a chat's files into a prompt, each in a form that the model can read, or else a note that it cannot."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from minutebook_events.chat.extractions import Extraction, file_key
from minutebook_events.chat.parts_as_text import wrapped
from minutebook_events.chat.state import Chat, Message, holds_any
from minutebook_events.parts import STORED, File, Image, Part, Text, ToolResult
from minutebook_events.plain_text import text_in
from minutebook_log.record.file_text import document_of, opened
from minutebook_log.record.files import FileStore, StoredFile
from minutebook_runtime.concurrency import in_thread_if_large

ROOM = 100 * 2**20
"""The most bytes of files in one prompt. A chat may hold any number, and a worker's memory is shared."""

_NO_ROOM, _GONE = "there is no room for it beside the other files", "it is no longer there"


@dataclass
class AttachmentInliner:
    """Inlines files for the prompt that was requested at `revision`. It can read only the files of that chat."""

    files: FileStore
    chat: Chat
    revision: int
    reads: Collection[str]
    room: int = ROOM

    async def put_into(self, messages: Sequence[Message]) -> list[Message]:
        if not holds_any(messages, Image, File):
            return list(messages)
        newest_first = [
            message.model_copy(update={"parts": await self._parts(message.parts)})
            if any(map(_may_change, message.parts))
            else message
            for message in reversed(messages)
        ]
        return newest_first[::-1]

    async def _parts(self, parts: Sequence[Part]) -> tuple[Part, ...]:
        return tuple([readable for part in parts if (readable := await self._readable(part))])

    async def _readable(self, part: Part) -> Part | None:
        if isinstance(part, ToolResult):
            return part.model_copy(update={"content": await self._parts(part.content)})
        if not isinstance(part, Image | File) or not _may_change(part):
            return part
        if isinstance(part, Image) and "images" not in self.reads:
            return None if part.id else _note(part, "this model cannot see images")  # A generated one has a note.
        if isinstance(part, File) and (extraction := await self._extraction(part)) and not self._takes(extraction):
            return await self._as_text(part, extraction)
        if not part.url.startswith(STORED):
            return part
        if self.room <= 0:
            return _note(part, _NO_ROOM)
        if (file := await opened(self.files, self.chat.id, part.url)) is None:
            return _note(part, _GONE)
        self.room -= len(file.data)
        return await in_thread_if_large(len(file.data), self._inline, part, file)

    async def _extraction(self, file: File) -> Extraction | None:
        extractions = self.chat.extractions
        found = extractions.get(await in_thread_if_large(len(file.url), file_key, file)) if extractions else None
        return found if found and found.revision <= self.revision else None

    def _takes(self, extraction: Extraction) -> bool:
        """PDF is the one kind that every such model takes. With no text of ours, it may as well try any other."""
        return "files" in self.reads and bool(extraction.is_pdf or extraction.unread)

    async def _as_text(self, file: File, extraction: Extraction) -> Text:
        if extraction.unread:
            return _note(file, f"you cannot read it: {extraction.unread.detail}")
        if self.room <= 0:
            return _note(file, _NO_ROOM)
        if (document := await document_of(self.files, self.chat, file)) is None:
            return _note(file, _GONE)
        self.room -= len(text := document.text)
        return _attached(file, text)

    def _inline(self, part: Image | File, file: StoredFile) -> Part:
        if isinstance(part, File) and (text := text_in(file.data, file.media_type)) is not None:
            return _attached(part, text)
        if isinstance(part, File) and "files" not in self.reads:
            return _note(part, "this model cannot read that kind of file")
        return part.model_copy(update={"url": file.data_url})


def _may_change(part: Part) -> bool:
    """An image that a caller sent inline goes to the model unchanged."""
    if isinstance(part, ToolResult):
        return any(map(_may_change, part.content))
    return isinstance(part, File) or (isinstance(part, Image) and (part.url.startswith(STORED) or bool(part.id)))


def _attached(file: File, text: str) -> Text:
    return Text(text=f"The attached file {file.name or 'file'!r}:\n{wrapped('attachment', text)}")


def _note(part: Image | File, why: str) -> Text:
    return Text(text=f"The {part.type} {part.name or part.type!r} was attached here, but {why}.")
