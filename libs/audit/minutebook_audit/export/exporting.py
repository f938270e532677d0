"""Authorises an export, records it, and streams it."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import replace
from datetime import UTC, datetime

from minutebook_audit import looks
from minutebook_audit.desk import Desk, sought
from minutebook_audit.export.formats import Csv, Format, JsonLines, Markdown, Writer
from minutebook_audit.export.reading import Read, entries_of
from minutebook_audit.export.redacting import redacted_entries_of
from minutebook_audit.integrity.signed_lines import SignedLines
from minutebook_audit.selection import Selection
from minutebook_events.audit.looks import ChatsExported
from minutebook_events.base import JsonObject
from minutebook_events.errors import not_found
from minutebook_settings import Settings
from minutebook_views.audit_filter import ChatFilter


class Export(Selection):
    format: Format = "jsonl"
    reason: str = ""


async def export(desk: Desk, asked: Export, settings: Settings) -> AsyncIterator[bytes]:
    """Anyone's chats for an auditor, and otherwise one's own. It refuses before the first byte, but for damage."""
    chats = desk.as_looked_for(await desk.selected(asked, everyones_for=("auditor",)))
    writer, total = await _writer(desk, asked.format, settings), await desk.ledger.count(chats)
    await looks.record(desk.log, desk.who, ChatsExported(reason=asked.reason, **sought(asked, chats)), desk.slips)
    if asked.chat and not total:
        raise not_found("chat", asked.chat)
    if not total and (mistake := await desk.mistyped(chats)):
        raise mistake
    await _record_for_the_maker(desk, asked, chats, looks.Slips(settings.data))
    about = {
        "time": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        "actor": desk.who.actor.model_dump(exclude_none=True),
        "selection": asked.model_dump(mode="json", exclude={"format"}, exclude_defaults=True),
    }
    return _written(desk, chats, total, writer, about)


async def _record_for_the_maker(desk: Desk, asked: Export, chats: ChatFilter, slips: looks.Slips) -> None:
    """One's own chats, with a credential that another made. The words are left out: they may be the owner's."""
    actor = desk.who.actor
    if chats.owner is None or (grant := desk.directory.grant_behind(actor)) is None:
        return
    if not grant.taken_over or await desk.ledger.count(replace(chats, until=grant.since)):
        exported = ChatsExported(reason=grant.reason, **sought(asked, chats) | {"text": None})
        await looks.append_or_leave(desk.log, grant.looker(actor), exported, slips)


async def _writer(desk: Desk, format: Format, settings: Settings) -> Writer:
    if format == "jsonl":
        return JsonLines(desk, await SignedLines.open(desk.log, settings))
    return Csv(desk) if format == "csv" else Markdown(desk)


async def _written(
    desk: Desk, chats: ChatFilter, total: int, writer: Writer, about: JsonObject
) -> AsyncIterator[bytes]:
    yield writer.begin(about)
    done, read = 0, redacted_entries_of if chats.owner else entries_of
    desk.progress(done, total)
    async for page in desk.ledger.pages(chats):
        async for batch in read(desk.ledger, page):
            yield await asyncio.to_thread(_joined, writer, batch)
        desk.progress(done := done + len(page), max(done, total))
    yield writer.end()


def _joined(writer: Writer, batch: list[Read]) -> bytes:
    return b"".join(map(writer.add, batch))
