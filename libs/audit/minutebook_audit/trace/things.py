"""Finds the needle outside chats: in kept files, uploads, collections' settings, assistants and folders."""

from collections.abc import AsyncIterator, Iterator
from typing import Any

from minutebook_audit.context import AuditContext
from minutebook_audit.trace.inspector import Inspector
from minutebook_audit.trace.needle import Needle
from minutebook_audit.trace.report import TracedThing
from minutebook_events.account import account_of
from minutebook_events.assistants import AssistantSaved
from minutebook_events.base import Event
from minutebook_events.collections.kept_file import FileChanged, FileCreated, FilePlaced, FileVersionStored
from minutebook_events.envelope import Entry
from minutebook_views.collections.embedders import Embedders
from minutebook_views.tables import ALWAYS_STANDING

_KINDS = {"file": "file", "attachment": "upload", "collection": "collection"}
_KINDS |= {"assistants": "assistant", "folders": "folder"}
_OWNERS_DATA = f"""(
    select distinct subject, split_part(subject, '.', 2) as owner from entries
    where {ALWAYS_STANDING} and split_part(subject, '.', 1) in ('assistants', 'folders')
)"""
# Each has the column by which its table is ordered, and what makes a subject of it.
_SOURCES = (
    ("files", "subject", ""),
    ("uploads", "attachment_id", "attachment."),
    ("collections", "subject", ""),
    (_OWNERS_DATA, "subject", ""),
)
_EMBEDDER_IDS = "select distinct unnest(embedder_ids) from indexings where subject = $1"


async def owned_subjects(audit: AuditContext) -> AsyncIterator[list[tuple[str, str]]]:
    """Yields each subject within the caller's reach, with its owner."""
    for table, key, prefix in _SOURCES:
        after, statement = "", f"select {key}, owner from {table} t where {key} > $1 order by 1 limit 5000"
        while rows := await audit.queries.fetch(statement, after):
            yield [(prefix + id, owner) for id, owner in rows if _is_within_reach(audit, owner)]
            after = rows[-1][0]


def _is_within_reach(audit: AuditContext, owner: str) -> bool:
    account = audit.directory.get(account_of(owner))
    return audit.principal.sees(account) if account else audit.principal.reaches([owner])


async def things_in(audit: AuditContext, needle: Needle, subject: str, owner: str) -> list[TracedThing]:
    kind, _, own_id = subject.partition(".")
    entries = await (inspector := Inspector(needle)).read(audit.log, subject)
    things: dict[str, TracedThing] = {}
    for entry, event in _events(entries):
        id = getattr(event, "assistant_id", None) or getattr(event, "folder_id", None) or own_id
        if id not in things and inspector.holds(event):
            name = event.handle if isinstance(event, AssistantSaved) else None
            whose: dict[str, Any] = {"kind": _KINDS[kind], "owner": owner, "by": entry.envelope.actor.id}
            things[id] = TracedThing(id=id, name=name, at=entry.envelope.time, **whose)
    if things and kind == "file":
        return [await _with_its_places(audit, things[own_id], inspector, [event for _, event in _events(entries)])]
    return list(things.values())


def _events(entries: list[Entry]) -> Iterator[tuple[Entry, Event]]:
    return ((entry, event) for entry in entries for event in entry.events)


async def _with_its_places(
    audit: AuditContext, file: TracedThing, inspector: Inspector, events: list[Event]
) -> TracedThing:
    stored = (event for event in events if isinstance(event, FileVersionStored))
    places = (event.collection_id for event in events if isinstance(event, FilePlaced))
    collection_ids = [id for id in dict.fromkeys(places) if id != file.id]
    ids = {id for (id,) in await audit.queries.fetch(_EMBEDDER_IDS, f"file.{file.id}")}
    states = [Embedders.model_validate_json(it) for (it,) in await audit.queries.fetch("select state from embedders")]
    known = {it.id: it.source.label for state in states for it in (state.serving, state.next) if it}
    return file.model_copy(
        update={
            "name": [event.name for event in events if isinstance(event, FileCreated | FileChanged)][-1],
            "versions": [number for number, event in enumerate(stored, 1) if inspector.holds(event)],
            "collection_ids": collection_ids,
            "collection_names": await _names_of_collections(audit, collection_ids),
            "embedded_by": sorted(known[id] for id in ids & known.keys()),
        }
    )


async def _names_of_collections(audit: AuditContext, ids: list[str]) -> dict[str, str]:
    collections = [(await audit.log.collections.load(id)).state for id in ids]
    return {each.id: each.name for each in collections if each and _is_within_reach(audit, each.owner)}
