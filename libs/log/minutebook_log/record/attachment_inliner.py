"""Puts a chat's stored files into a prompt, each in a form that the model can read, or else a note that it cannot."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from minutebook_events.chat.state import Message
from minutebook_events.errors import Refusal
from minutebook_events.parts import STORED, File, Image, Part, Text, ToolResult
from minutebook_events.plain_text import text_in
from minutebook_log.record.files import FileStore, StoredFile
from minutebook_runtime.concurrency import in_thread_if_large

ROOM = 100 * 2**20
"""The most bytes of files in one prompt. A chat may hold any number, and a worker's memory is shared."""


@dataclass
class AttachmentInliner:
    """Inlines files for one prompt. It can read only the files of the chat `chat_id`."""

    files: FileStore
    chat_id: str
    reads: Collection[str]
    room: int = ROOM

    async def put_into(self, messages: Sequence[Message]) -> list[Message]:
        newest_first = [
            message.model_copy(update={"parts": await self._parts(message.parts)})
            if any(map(_is_ours, message.parts))
            else message
            for message in reversed(messages)
        ]
        return newest_first[::-1]

    async def _parts(self, parts: Sequence[Part]) -> tuple[Part, ...]:
        return tuple([readable for part in parts if (readable := await self._readable(part))])

    async def _readable(self, part: Part) -> Part | None:
        if isinstance(part, ToolResult):
            return part.model_copy(update={"content": await self._parts(part.content)})
        if not isinstance(part, Image | File) or not _is_ours(part):
            return part
        if isinstance(part, Image) and "images" not in self.reads:
            return (
                None if part.id else _unreadable_note(part, "this model cannot see images")
            )  # A generated image already has a note.
        if not part.url.startswith(STORED):
            return part
        if self.room <= 0:
            return _unreadable_note(part, "there is no room for it beside the other files")
        try:
            file = await self.files.get(f"chat.{self.chat_id}", part.url)
        except Refusal as refusal:
            if refusal.problem.retry_after:
                raise
            return _unreadable_note(part, "it is no longer there")
        self.room -= len(file.data)
        return await in_thread_if_large(len(file.data), self._inline, part, file)

    def _inline(self, part: Image | File, file: StoredFile) -> Part:
        if isinstance(part, File) and (text := text_in(file.data, file.media_type)) is not None:
            inert = text.replace("</attachment", "<\\/attachment")
            return Text(text=f"The attached file {part.name or 'file'!r}:\n<attachment>\n{inert}\n</attachment>")
        if isinstance(part, File) and "files" not in self.reads:
            return _unreadable_note(part, "this model cannot read that kind of file")
        return part.model_copy(update={"url": file.data_url})


def _is_ours(part: Part) -> bool:
    """Whether the part holds a file that we store or made. What a caller sent inline goes to the model unchanged."""
    if isinstance(part, ToolResult):
        return any(map(_is_ours, part.content))
    return isinstance(part, Image | File) and (part.url.startswith(STORED) or bool(getattr(part, "id", None)))


def _unreadable_note(part: Image | File, why: str) -> Text:
    return Text(text=f"The {part.type} {part.name or part.type!r} was attached here, but {why}.")
