"""Stores and reads kept files."""

from datetime import UTC, datetime
from hashlib import sha256

from minutebook_events.account import account_of
from minutebook_events.base import JsonObject
from minutebook_events.collections import kept_file as rules
from minutebook_events.collections.fields import checked_extras
from minutebook_events.collections.kept_file import FileCommand, FileContent, KeptFile
from minutebook_events.documents import EXTRACTOR, Document, Section, Unread, UnreadableFile
from minutebook_events.envelope import Actor
from minutebook_events.errors import not_found
from minutebook_events.file_kinds import kind_of
from minutebook_events.plain_text import decode_text, tidied
from minutebook_gateway.core.attachments import Attachments, Upload
from minutebook_gateway.core.collections.access import CollectionAccess
from minutebook_gateway.core.collections.search import FileSearch
from minutebook_gateway.core.ids import RequestIds
from minutebook_gateway.core.storage import StorageGuard
from minutebook_log import Log
from minutebook_log.record.new_ids import note_new
from minutebook_log.rpc.extraction import extract
from minutebook_runtime.concurrency import in_thread_if_large
from minutebook_views.collections.catalog import own_files

_LARGEST_READ_HERE = 2**20


def file_id_of(ids: RequestIds, index: int = 0) -> str:
    """It begins as OpenAI's do, since some clients tell a file's id from a URL by that."""
    return ids.make("file", index).replace("_", "-")


class KeptFiles:
    def __init__(
        self, log: Log, access: CollectionAccess, attachments: Attachments, search: FileSearch, storage: StorageGuard
    ) -> None:
        self._log, self._access, self._attachments, self._storage = log, access, attachments, storage
        self._search = search

    async def create(
        self,
        actor: Actor,
        upload: Upload,
        *,
        extras: JsonObject | None = None,
        expires_at: datetime | None = None,
        id: str | None = None,
    ) -> KeptFile:
        """Stores a file of the actor's own. One whose text cannot be read is stored too, and says why."""
        id, name = id or note_new(file_id_of(RequestIds())), rules.checked_name(upload.name)
        create = rules.CreateFile(id, actor.id, name, checked_extras(extras or {}), expires_at=expires_at)
        content = await self.keep(actor, id, upload, await self.read_text(actor, upload))
        return await self.execute(actor, id, create, rules.StoreVersion(content))

    async def get(self, actor: Actor, id: str) -> KeptFile:
        return await self._access.readable_file(await self._access.as_of_now(actor), id)

    async def own(self, actor: Actor) -> list[KeptFile]:
        """Oldest first. Those that were uploaded into a collection are left out."""
        async with await self._access.views() as connection:
            return [file for file in await own_files(connection, actor.id) if not file.is_gone(datetime.now(UTC))]

    async def content(self, actor: Actor, id: str, version: int | None = None) -> Upload:
        file = await self.get(actor, id)
        return Upload(file.name, await self._log.files.get(self._subject(id), file.version(version).url))

    async def document(self, actor: Actor, id: str, version: int | None = None) -> Document:
        """Raises UnreadableFile if it has no text."""
        content = (file := await self.get(actor, id)).version(version)
        if content.unread:
            raise UnreadableFile(file.name, content.unread)
        return await self._log.files.get_document(self._subject(id), content.text_url or "")

    async def store_version(self, actor: Actor, id: str, upload: Upload) -> KeptFile:
        actor, file = await self._owned(actor, id)
        if rules.has_content(file, await digest_of(upload)):
            return file
        if file.places:
            await self._search.check_may_index(actor)
        content = await self.keep(actor, id, upload, await self.read_text(actor, upload))
        return await self.execute(actor, id, rules.StoreVersion(content))

    async def change(
        self, actor: Actor, id: str, *, name: str | None = None, extras: JsonObject | None = None
    ) -> KeptFile:
        actor, _ = await self._owned(actor, id)
        return await self.execute(actor, id, rules.ChangeFile(name, extras and checked_extras(extras)))

    async def delete(self, actor: Actor, id: str) -> None:
        actor, _ = await self._owned(actor, id)
        await self._log.kept_files.execute(id, actor, rules.DeleteFile())

    # The steps of storing a file. They check nobody's access.

    async def read_text(self, actor: Actor, upload: Upload) -> Document | Unread:
        self._attachments.check_size(len(upload.file.data))
        self._storage.check()
        size = len(upload.file.data)
        if size <= _LARGEST_READ_HERE and (document := await in_thread_if_large(size, _as_plain_text, upload)):
            return document
        try:
            return await extract(self._log.bus, upload.name, upload.file, owner=account_of(actor.id))
        except UnreadableFile as unreadable:
            return unreadable.why

    async def keep(self, actor: Actor, id: str, upload: Upload, text: Document | Unread) -> FileContent:
        """Stores the bytes and their text under the file's key."""
        files, subject, (media_type, data) = self._log.files, self._subject(id), upload.file
        reading: JsonObject = {"unread": text}
        if isinstance(text, Document):
            reading = {"text_url": await files.put_document(subject, text), "gaps": text.gaps}
        url, digest = await files.put(subject, upload.file), await digest_of(upload)
        return FileContent(media_type=media_type, size=len(data), sha256=digest, url=url, stored_by=actor.id, **reading)

    async def execute(self, actor: Actor, id: str, *commands: FileCommand) -> KeptFile:
        self._storage.check()
        if (file := (await self._log.kept_files.execute(id, actor, *commands)).state) is None:
            raise not_found("file", id)
        return file

    async def _owned(self, actor: Actor, id: str) -> tuple[Actor, KeptFile]:
        actor = await self._access.as_of_now(actor)
        return actor, rules.require_owned(actor, await self._access.readable_file(actor, id))

    def _subject(self, id: str) -> str:
        return self._log.kept_files.subject(id)


async def digest_of(upload: Upload) -> str:
    return (await in_thread_if_large(len(upload.file.data), sha256, upload.file.data)).hexdigest()


def _as_plain_text(upload: Upload) -> Document | None:
    """What the extractor would give. Text needs no parser, and a process for each file would slow a folder's sync."""
    media_type, data = upload.file
    text = tidied(decode_text(data, media_type)) if kind_of(upload.name, media_type, data) == "text" else ""
    return Document(extractor=EXTRACTOR, sections=(Section(text=text),)) if text.strip() else None
