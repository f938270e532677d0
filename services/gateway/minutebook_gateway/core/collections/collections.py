"""Makes and changes collections, and puts files in them."""

from collections.abc import Iterable, Mapping
from itertools import count
from typing import Any

from minutebook_events.collections import collection as rules
from minutebook_events.collections import kept_file
from minutebook_events.collections.collection import Collection, CollectionCommand, CollectionSettings
from minutebook_events.collections.kept_file import FileCommand, KeptFile, PlaceFile, PlaceSettings
from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal, not_found
from minutebook_gateway.core.attachments import Upload
from minutebook_gateway.core.collections.access import CollectionAccess
from minutebook_gateway.core.collections.files import KeptFiles, digest_of, file_id_of
from minutebook_gateway.core.collections.search import FileSearch
from minutebook_gateway.core.ids import RequestIds
from minutebook_gateway.core.storage import StorageGuard
from minutebook_log import Log
from minutebook_log.nats.layout import is_id
from minutebook_views.collections import catalog
from minutebook_views.collections.catalog import CollectionFile, FileCounts


class Collections:
    def __init__(
        self,
        log: Log,
        access: CollectionAccess,
        files: KeptFiles,
        search: FileSearch,
        storage: StorageGuard,
        secret: bytes,
    ) -> None:
        self._log, self._access, self._files, self._storage, self._secret = log, access, files, storage, secret
        self._search = search

    async def create(
        self, actor: Actor, settings: CollectionSettings, group_id: str | None = None, id: str | None = None
    ) -> Collection:
        self._storage.check()
        command = rules.CreateCollection(id or RequestIds().make("col"), group_id or actor.id, settings)
        return await self._execute(await self._access.as_of_now(actor), command.collection_id, command)

    async def get(self, actor: Actor, id: str) -> Collection:
        return await self._access.readable_collection(await self._access.as_of_now(actor), id)

    async def writable(self, actor: Actor, id: str) -> Collection:
        return (await self._writable(actor, id))[1]

    async def readable(self, actor: Actor) -> list[Collection]:
        """Oldest first."""
        actor = await self._access.as_of_now(actor)
        async with await self._access.views() as connection:
            return await catalog.readable_collections(connection, rules.owner_ids_of(actor))

    async def change(self, actor: Actor, id: str, changes: Mapping[str, Any]) -> Collection:
        self._storage.check()
        return await self._execute((await self._writable(actor, id))[0], id, rules.ChangeCollection(changes))

    async def set_readers(self, actor: Actor, id: str, reader_ids: Iterable[str]) -> Collection:
        actor, _ = await self._writable(actor, id)
        return await self._execute(actor, id, rules.SetCollectionReaders(tuple(reader_ids)))

    async def delete(self, actor: Actor, id: str, *, is_admin: bool = False) -> None:
        """An admin may not write to a deleted group's collection, so the gateway does, under the admin's id."""
        if is_admin and await self._access.is_left_by_a_group(id):
            actor = Actor(kind="service", id=actor.id, key_id=actor.key_id)
        else:
            actor, _ = await self._writable(actor, id)
        await self._execute(actor, id, rules.DeleteCollection())

    async def owned_by(self, group_id: str) -> list[Collection]:
        """It checks nobody's access."""
        async with await self._access.views() as connection:
            readable = await catalog.readable_collections(connection, [group_id])
        return [each for each in readable if each.owner == group_id]

    async def counts(self, actor: Actor, ids: Iterable[str]) -> dict[str, FileCounts]:
        """Leaves out the collections that the actor may not read."""
        readable = {collection.id for collection in await self.readable(actor)}
        async with await self._access.views() as connection:
            return await catalog.file_counts(connection, readable.intersection(ids))

    async def files(self, actor: Actor, id: str, file_id: str | None = None) -> list[CollectionFile]:
        """Lists its files in the order in which they were added, or only the one with this id."""
        await self.get(actor, id)
        async with await self._access.views() as connection:
            return await catalog.files_in(connection, id, file_id) if file_id is None or is_id(file_id) else []

    async def add(self, actor: Actor, id: str, file_id: str, settings: PlaceSettings | None = None) -> KeptFile:
        """Adds a file, or replaces its settings if it is there already."""
        return await self.change_place(actor, id, file_id, dict(settings or {}))

    async def change_place(self, actor: Actor, id: str, file_id: str, changes: Mapping[str, Any]) -> KeptFile:
        """Like `add`, with new values for only some fields of `PlaceSettings`."""
        actor, collection = await self._writable(actor, id)
        file = await self._access.readable_file(actor, file_id)
        place = _placing(file, collection, changes)
        if kept_file.needs_new_chunks(file, id, place.settings):
            await self._search.check_may_index(actor)
        return await self._files.execute(actor, file_id, place)

    async def remove(self, actor: Actor, id: str, file_id: str) -> None:
        """A file that was uploaded into the collection is deleted. Any other stays with its owner."""
        actor, _ = await self._writable(actor, id)
        await self._access.readable_file(actor, file_id)
        await self._log.kept_files.execute(file_id, actor, kept_file.RemoveFile(id))

    async def put(self, actor: Actor, id: str, upload: Upload, changes: Mapping[str, Any] | None = None) -> KeptFile:
        """Uploads a file into the collection. If one that was uploaded so has its name, this is its next version.

        `changes` has values for fields of `PlaceSettings`.
        """
        actor, collection = await self._writable(actor, id)
        file_id, file = await self._file_for(id, kept_file.checked_name(upload.name))
        place = _placing(file, collection, changes or {})
        commands: list[FileCommand] = [kept_file.CreateFile(file_id, collection.owner, upload.name, {}, id)]
        is_new = not (file and kept_file.has_content(file, await digest_of(upload)))
        if is_new or kept_file.needs_new_chunks(file, id, place.settings):
            await self._search.check_may_index(actor)
        if is_new:
            text = await self._files.read_text(actor, upload)
            commands.append(kept_file.StoreVersion(await self._files.keep(actor, file_id, upload, text)))
        return await self._files.execute(actor, file_id, *commands, place)

    async def rename(self, actor: Actor, id: str, file_id: str, name: str) -> KeptFile:
        await self._writable(actor, id)
        if (twin := (await self._file_for(id, kept_file.checked_name(name)))[1]) and twin.id != file_id:
            raise Refusal("conflict", f"The collection already has a file called {name!r}.", param="name")
        return await self._files.change(actor, file_id, name=name)

    async def _file_for(self, id: str, name: str) -> tuple[str, KeptFile | None]:
        """Returns the file with this name, or the id for one. Two who upload a new name at once get the same id."""
        async with await self._access.views() as connection:
            if file := await catalog.file_named(connection, id, name):
                return file.id, file
        ids = RequestIds.from_key(self._secret, "file", id, name)
        for attempt in count():
            loaded = await self._log.kept_files.load(file_id := file_id_of(ids, attempt))
            if (file := loaded.state) and file.name == name and id in file.places:
                break
            if not loaded.number and not await self._log.keys.is_destroyed(self._log.kept_files.subject(file_id)):
                break
        return file_id, file

    async def _writable(self, actor: Actor, id: str) -> tuple[Actor, Collection]:
        actor = await self._access.as_of_now(actor)
        return actor, rules.require_writable(actor, id, await self._access.collection(id))

    async def _execute(self, actor: Actor, id: str, command: CollectionCommand) -> Collection:
        if (collection := (await self._log.collections.execute(id, actor, command)).state) is None:
            raise not_found("collection", id)
        return collection


def _placing(file: KeptFile | None, collection: Collection, changes: Mapping[str, Any]) -> PlaceFile:
    before = file.places.get(collection.id, ()) if file else ()
    return PlaceFile(collection, PlaceSettings.model_validate({**dict(before), **changes}))
