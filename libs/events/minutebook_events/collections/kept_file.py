"""A kept file: one that is stored by itself, under its own key, with its versions and its places in collections."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import TypeAlias

from pydantic import Field

from minutebook_events.base import Clear, Event, JsonObject, Value
from minutebook_events.collections.chunks import Chunking
from minutebook_events.collections.collection import Collection, owner_ids_of
from minutebook_events.collections.fields import Attributes, Extras
from minutebook_events.documents import Unread
from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal, not_found

LONGEST_NAME, MOST_PLACES = 1024, 100


class FileContent(Value):
    """`url` names the stored bytes, and `text_url` the Document that was extracted. Without one, `unread` says why."""

    media_type: str
    size: int
    sha256: str
    url: str
    text_url: str | None = None
    unread: Unread | None = None
    gaps: tuple[str, ...] = Field((), description="A sentence about each part that could not be read.")
    stored_by: str = Field(description="Who uploaded it.")


class PlaceSettings(Value):
    """What a collection keeps about one of its files."""

    attributes: Attributes = Field(default_factory=dict)
    chunking: Chunking = Chunking()
    source: str | None = Field(None, max_length=LONGEST_NAME, description="The folder that it is synced from.")
    extras: Extras = Field(default_factory=dict)


class FileCreated(Event):
    """A file was created. One that was uploaded into a collection has that `collection_id`, and belongs to it."""

    file_id: Clear[str]
    owner: Clear[str]
    collection_id: Clear[str | None] = None
    expires_at: Clear[datetime | None] = None
    name: str
    extras: Extras = Field(default_factory=dict)


class FileVersionStored(Event):
    """A file got its first content, or new content. Versions count from 1. The `payer` pays for its vectors."""

    content: FileContent
    payer: Actor


class FileChanged(Event):
    """A file's name and extras were replaced."""

    name: str
    extras: Extras


class FilePlaced(Event):
    """A file was added to a collection, or its settings there changed. Under its own id, it is indexed by itself.

    The `payer` pays for its vectors there.
    """

    collection_id: Clear[str]
    settings: PlaceSettings
    payer: Actor


class FileRemoved(Event):
    """A file was taken out of a collection."""

    collection_id: Clear[str]


class FileDeleted(Event):
    """A file was deleted, and left its collections. It stays in the record until it is erased."""


FileEvent: TypeAlias = FileCreated | FileVersionStored | FileChanged | FilePlaced | FileRemoved | FileDeleted


class FileVersion(FileContent):
    number: int
    stored_at: datetime

    @property
    def error(self) -> str | None:
        return f"The file cannot be read: {self.unread.detail}." if self.unread else None


class Place(PlaceSettings):
    """The `payer` is whoever last did something that gave the file new chunks here."""

    added_at: datetime
    payer: Actor


class KeptFile(Value):
    """`home` is the collection that it was uploaded into. `places` is keyed by collection."""

    id: str
    owner: str
    home: str | None = None
    name: str
    extras: JsonObject = Field(default_factory=dict)
    versions: tuple[FileVersion, ...] = ()
    places: dict[str, Place] = Field(default_factory=dict)
    created_at: datetime
    updated_at: datetime
    expires_at: datetime | None = None
    deleted_at: datetime | None = None

    @property
    def latest(self) -> FileVersion:
        return self.versions[-1]

    @property
    def collection_ids(self) -> list[str]:
        return [id for id in self.places if id != self.id]

    def version(self, number: int | None) -> FileVersion:
        """Returns the version with this number, or the latest."""
        if number is not None and not 1 <= number <= len(self.versions):
            raise not_found("version", str(number))
        return self.versions[(number or 0) - 1]

    def is_gone(self, now: datetime) -> bool:
        return self.deleted_at is not None or (self.expires_at is not None and self.expires_at <= now)


@dataclass(frozen=True)
class CreateFile:
    file_id: str
    owner: str
    name: str
    extras: JsonObject
    collection_id: str | None = None
    expires_at: datetime | None = None


@dataclass(frozen=True)
class StoreVersion:
    content: FileContent


@dataclass(frozen=True)
class ChangeFile:
    name: str | None = None
    extras: JsonObject | None = None


@dataclass(frozen=True)
class PlaceFile:
    """The actor must be one who may change `collection`. With None, the file is indexed by itself."""

    collection: Collection | None
    settings: PlaceSettings


@dataclass(frozen=True)
class RemoveFile:
    """The actor must be one who may change the collection."""

    collection_id: str


@dataclass(frozen=True)
class DeleteFile:
    pass


FileCommand: TypeAlias = CreateFile | StoreVersion | ChangeFile | PlaceFile | RemoveFile | DeleteFile


def checked_name(name: str) -> str:
    if not name.strip() or len(name) > LONGEST_NAME or any(character < " " for character in name):
        message = f"A file's name has 1 to {LONGEST_NAME:,} characters, and no control characters."
        raise Refusal("invalid_request", message, param="name")
    return name


def require_owned(actor: Actor, file: KeptFile) -> KeptFile:
    if actor.kind == "account" and file.owner not in owner_ids_of(actor):
        raise Refusal("forbidden", "You may read this file, but only its owner may change it.")
    return file


def decide(command: FileCommand, file: KeptFile | None, actor: Actor) -> list[Event]:
    if isinstance(command, CreateFile):
        checked_name(command.name)
        return [] if file else [FileCreated(**vars(command))]
    if file is None or file.deleted_at:
        raise not_found("file", file.id if file else "")
    match command:
        case PlaceFile(collection, settings):
            return _place(file, collection, settings, actor)
        case RemoveFile(collection_id) if collection_id not in file.places:
            raise not_found("file", file.id)
        case RemoveFile(collection_id) if collection_id != file.home:
            return [FileRemoved(collection_id=collection_id)]
    require_owned(actor, file)
    match command:
        case StoreVersion(content):
            stored = FileVersionStored(content=content, payer=payer_for(actor))
            return [] if has_content(file, content.sha256) else [stored]
        case ChangeFile(name, extras):
            name, extras = file.name if name is None else checked_name(name), file.extras if extras is None else extras
            return [] if (name, extras) == (file.name, file.extras) else [FileChanged(name=name, extras=extras)]
    return [FileDeleted()]


def has_content(file: KeptFile, sha256: str) -> bool:
    """Content that could not be read may be stored again, since a reader for it may have been installed."""
    return bool(file.versions) and file.latest.sha256 == sha256 and not (file.latest.unread or file.latest.gaps)


def payer_for(actor: Actor) -> Actor:
    """A file keeps no name of a person behind a shared key, since erasing that person would not find it."""
    return Actor(kind=actor.kind, id=actor.id, key_id=actor.key_id)


def needs_new_chunks(file: KeptFile | None, collection_id: str, settings: PlaceSettings) -> bool:
    place = file.places.get(collection_id) if file else None
    return place is None or place.chunking != settings.chunking


def _place(file: KeptFile, collection: Collection | None, settings: PlaceSettings, actor: Actor) -> list[Event]:
    id = collection.id if collection else file.id
    payer = payer_for(actor) if needs_new_chunks(file, id, settings) else file.places[id].payer
    placed = FilePlaced(collection_id=id, settings=settings, payer=payer)
    if place := file.places.get(id):
        return [] if place.model_dump(exclude={"added_at", "payer"}) == settings.model_dump() else [placed]
    require_owned(actor, file)
    # Otherwise someone who left a group would still find its file in a collection of their own.
    if collection and file.owner not in (actor.id, collection.owner):
        raise Refusal("forbidden", "A group's file can be added only to that group's collections.")
    if len(file.places) >= MOST_PLACES:
        raise Refusal("invalid_request", f"A file can be in {MOST_PLACES} collections.")
    return [placed]


def evolve(file: KeptFile | None, events: Iterable[Event], at: datetime) -> KeptFile | None:
    for event in events:
        if isinstance(event, FileCreated):
            file = KeptFile(id=event.file_id, home=event.collection_id, created_at=at, updated_at=at, **dict(event))
        elif file and (changes := _changes(file, event, at)):
            file = file.model_copy(update=changes | {"updated_at": at})
    return file


def _changes(file: KeptFile, event: Event, at: datetime) -> JsonObject:
    match event:
        case FileVersionStored():
            version = FileVersion(number=len(file.versions) + 1, stored_at=at, **dict(event.content))
            places = {id: place.model_copy(update={"payer": event.payer}) for id, place in file.places.items()}
            return {"versions": (*file.versions, version), "places": places}
        case FileChanged():
            return dict(event)
        case FilePlaced():
            added_at = before.added_at if (before := file.places.get(event.collection_id)) else at
            place = Place(added_at=added_at, payer=event.payer, **dict(event.settings))
            return {"places": file.places | {event.collection_id: place}}
        case FileRemoved():
            return {"places": {id: place for id, place in file.places.items() if id != event.collection_id}}
        case FileDeleted():
            return {"places": {}, "deleted_at": at}
    return {}
