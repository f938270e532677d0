"""The files of one imported chat. Their parts get stand-in URLs, and only those that are needed are stored."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from zipfile import ZipInfo

from minutebook_events.chat.client_merge import MergeMessages
from minutebook_events.chat.commands import AddMessages, ChatCommand
from minutebook_events.chat.copies import urls_in, with_urls_replaced
from minutebook_events.errors import not_found
from minutebook_events.foreign_exports.conversation import UnreadableChat
from minutebook_events.foreign_exports.pieces import AttachedFile, ImportNote
from minutebook_events.parts import STORED, File, Image, Part
from minutebook_gateway.core.attachments import PICTURES, Upload
from minutebook_gateway.core.transfer.archive import ZipExport
from minutebook_log.record.files import StoredFile

_PICTURE_MARKS = {
    "image/png": rb"\x89PNG",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
}
_LONGEST_NAME = 255


class ChatFiles:
    def __init__(self, archive: ZipExport | None, max_mb: int, notes: list[ImportNote]) -> None:
        self._archive, self._max_mb, self._notes = archive, max_mb, notes
        self._files: dict[str, tuple[str, bytes | ZipInfo]] = {}
        self._zipped: dict[ZipInfo, Image | File | None] = {}

    def offer(self, url: str, file: StoredFile) -> None:
        self._files[url] = file

    def keep(self, file: AttachedFile) -> Image | File | None:
        """Returns the part for an attached file, or None if it is left out. This blocks if there is a zip."""
        if file.data is not None:
            return self._part(file.name, file.media_type, file.data, file.data)
        if self._archive and (found := next(filter(None, map(self._archive.find, file.keys)), None)):
            if found not in self._zipped:
                self._zipped[found] = self._unzipped(self._archive, found, file)
            return self._zipped[found]
        self._notes.append(ImportNote("Attachments that the export lacks", file.name or "".join(file.keys[:1])))
        return None

    async def stored(
        self, commands: Sequence[ChatCommand], put: Callable[[StoredFile], Awaitable[str]]
    ) -> list[ChatCommand]:
        """The commands, with the URLs that `put` gives for their files."""
        wanted = dict.fromkeys(url for each in commands for url in urls_in(_parts(each)) if url.startswith(STORED))
        if lacking := next((url for url in wanted if url not in self._files), None):
            raise not_found("file", lacking)
        urls = {url: await put(await self._read(url)) for url in wanted}
        return [_relinked(command, urls) if urls else command for command in commands]

    def _unzipped(self, archive: ZipExport, found: ZipInfo, file: AttachedFile) -> Image | File | None:
        name = file.name or archive.name(found)
        if found.file_size > self._max_mb * 2**20:
            self._notes.append(ImportNote(f"Attachments over {self._max_mb} MiB (attachments.max_mb), left out", name))
            return None
        archive.spend(found.file_size)
        try:
            starts = [chunk[:16] for chunk in archive.chunks(found)]  # Reads to the end, where the checksum is checked.
        except UnreadableChat:
            self._notes.append(ImportNote("Attachments that are damaged in the zip, left out", name))
            return None
        return self._part(name, file.media_type, b"".join(starts[:1]), found)

    def _part(self, name: str, media_type: str, start: bytes, content: bytes | ZipInfo) -> Image | File:
        marked = (type for type, mark in _PICTURE_MARKS.items() if re.match(mark, start, re.DOTALL))
        upload = Upload.of(name[-_LONGEST_NAME:].strip() or "file", next(marked, media_type))
        url, media_type = f"{STORED}{len(self._files)}", upload.file.media_type
        self._files[url] = media_type, content
        return (Image if media_type in PICTURES else File)(url=url, name=upload.name, media_type=media_type)

    async def _read(self, url: str) -> StoredFile:
        media_type, content = self._files[url]
        if isinstance(content, ZipInfo):
            assert self._archive
            content = await asyncio.to_thread(b"".join, self._archive.chunks(content))
        return StoredFile(media_type, content)


def _parts(command: ChatCommand) -> Iterable[Part]:
    if isinstance(command, MergeMessages):
        return (part for copy in command.copies for part in copy.parts or ())
    return (part for each in command.drafts.values() for part in each.parts) if isinstance(command, AddMessages) else ()


def _relinked(command: ChatCommand, urls: dict[str, str]) -> ChatCommand:
    if isinstance(command, MergeMessages):
        copies = [replace(copy, parts=copy.parts and with_urls_replaced(copy.parts, urls)) for copy in command.copies]
        return replace(command, copies=copies)
    if isinstance(command, AddMessages):
        drafts = {
            id: replace(draft, parts=with_urls_replaced(draft.parts, urls)) for id, draft in command.drafts.items()
        }
        return replace(command, drafts=drafts)
    return command
