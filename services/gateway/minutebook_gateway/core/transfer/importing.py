"""Brings a file of chats into an account. A chat's id follows from its record, so a second run adds nothing."""

import asyncio
import json
from collections.abc import AsyncIterable, AsyncIterator, Callable, Sequence
from contextlib import suppress
from hashlib import sha256
from typing import Any, TypeAlias

from pydantic import BaseModel, Field

from minutebook_events.chat.commands import ChatCommand
from minutebook_events.envelope import Actor
from minutebook_events.errors import Code, Refusal
from minutebook_events.folders import Folders
from minutebook_events.json_records import Record, Splitter
from minutebook_events.json_text import parse_json
from minutebook_gateway.core.gateway import Gateway
from minutebook_gateway.core.ids import Ids
from minutebook_gateway.core.transfer.own_lines import OwnLines
from minutebook_gateway.core.transfer.records import FORMAT
from minutebook_log.layout import is_id
from minutebook_log.service import aside_if_large

Translate: TypeAlias = Callable[[Any, str, Folders], list[ChatCommand]]
"""Given another product's record, an id for its chat, and the owner's folders."""

LARGEST_RECORD = 128 * 2**20
_MOST_NAMED, _HOPELESS = 10_000, 10_000
_BATCH, _BATCH_BYTES = 32, 256 * 1024
_ITS_OWN_FAULT: set[Code] = {"invalid_request", "not_found", "conflict", "request_too_large", "idempotency_key_reused"}


class Skipped(BaseModel):
    record: int = Field(description="Its place in the file, from 1.")
    id: str | None = None
    title: str | None = None
    reason: str


class Report(BaseModel):
    imported: int = 0
    already_there: int = 0
    skipped: int = 0
    problems: list[Skipped] = Field(default_factory=list, description=f"The first {_MOST_NAMED:,} that were skipped.")


class Import:
    def __init__(self, gateway: Gateway, owner: Actor, translate: Translate) -> None:
        self._gateway, self._owner, self._translate = gateway, owner, translate
        self._own_lines = OwnLines(gateway, owner)
        self._report, self._claimed = Report(), set[str]()

    async def run(self, chunks: AsyncIterable[bytes]) -> Report:
        report, written = self._report, 0
        async for batch in _batches(chunks):
            folders, self._claimed = await self._gateway.library.folders(self._owner), set()
            results = await asyncio.gather(*(self._take(each, folders) for each in batch), return_exceptions=True)
            if failure := next(filter(None, results), None):
                raise failure
            if report.skipped >= _HOPELESS and not report.imported + report.already_there:
                message = f"This is no export of chats: its first {_HOPELESS:,} records cannot be read."
                raise Refusal("invalid_request", message)
            written = await self._let_the_views_reach(written)
        report.problems.sort(key=lambda problem: problem.record)
        return report

    async def _let_the_views_reach(self, sequence: int) -> int:
        """Everyone's reads wait for the projector, so an import stays just ahead of it. Gives the log's end."""
        with suppress(Refusal):
            async with self._gateway.views.reading(sequence):
                pass
        return await self._gateway.log.record.stream.last_sequence()

    async def _take(self, record: Record, folders: Folders) -> None:
        fields: dict[str, Any] = {}
        try:
            fields = await aside_if_large(len(record.text), _fields_of, record)
            await self._add(fields, folders, len(record.text))
        except Refusal as refusal:
            if refusal.problem.code not in _ITS_OWN_FAULT:
                raise
            self._report.skipped += 1
            if len(self._report.problems) < _MOST_NAMED:
                self._report.problems.append(Skipped(record=record.number, reason=str(refusal), **_names(fields)))

    async def _add(self, fields: dict[str, Any], folders: Folders, size: int) -> None:
        is_ours = fields.get("format") == FORMAT
        if is_ours and fields.get("type") == "folder":
            return await self._own_lines.add_folder(fields)
        if (chat_id := await self._new_id(fields, size)) is None:
            self._report.already_there += 1
            return None
        if is_ours:
            commands = await self._own_lines.commands_of(fields, chat_id)
        else:
            commands = await aside_if_large(size, self._translate, fields, chat_id, folders)
        await self._gateway.library.write(chat_id, self._owner, *commands, size=size)
        self._report.imported += 1
        return None

    async def _new_id(self, fields: dict[str, Any], size: int) -> str | None:
        """None if the owner has this chat already. One that they have since deleted comes in anew."""
        chats, source_id = self._gateway.log.chats, fields.get("id")
        if isinstance(source_id, str) and is_id(source_id) and ("chat" in fields or "format" in fields):
            original = (await chats.load(source_id)).state
            if original and original.owner == self._owner.id and not original.hidden:
                return None
        identity = await aside_if_large(size, _identity, fields)
        ids = Ids.derived(self._gateway.secret, self._owner.id, "import", identity)
        while (found := await chats.load(chat_id := ids.make("chat"))).state and found.state.hidden:
            ids = ids.again()
        if found.tombstone:
            raise Refusal("conflict", "It was imported before, and has been erased.")
        if found.state or chat_id in self._claimed:
            return None
        self._claimed.add(chat_id)
        return chat_id


async def _batches(chunks: AsyncIterable[bytes]) -> AsyncIterator[Sequence[Record]]:
    splitter, batch, size = Splitter(LARGEST_RECORD), list[Record](), 0
    async for chunk in chunks:
        for record in splitter.feed(chunk):
            batch.append(record)
            if (size := size + len(record.text)) >= _BATCH_BYTES or len(batch) >= _BATCH:
                yield batch
                batch, size = [], 0
    yield [*batch, *splitter.end()]


def _fields_of(record: Record) -> dict[str, Any]:
    if record.fault:
        raise Refusal("invalid_request", f"It cannot be read: {record.fault}.")
    try:
        fields = parse_json(record.text)
    except ValueError as error:
        raise Refusal("invalid_request", f"It cannot be read as JSON: {error}.") from None
    if not isinstance(fields, dict):
        raise Refusal("invalid_request", "It is not a JSON object.")
    return fields


def _identity(fields: dict[str, Any]) -> str:
    """A bare document's `id` is often empty, or its original's, so such a chat is known by all that it holds."""
    has_an_id = fields.get("id") and ("chat" in fields or "format" in fields)
    known_by = [fields["id"], fields.get("created_at")] if has_an_id else fields
    return sha256(json.dumps(known_by, sort_keys=True).encode()).hexdigest()


def _names(fields: dict[str, Any]) -> dict[str, str]:
    document = fields["chat"] if isinstance(fields.get("chat"), dict) else {}
    names = {name: fields.get(name) or document.get(name) for name in ("id", "title")}
    return {name: value[:100] for name, value in names.items() if isinstance(value, str)}
