"""The three ways to write an export."""

from collections.abc import Iterator
from typing import Literal, Protocol, TypeAlias

from minutebook_audit.context import AuditContext
from minutebook_audit.escaping import LONGEST_CELL, code_block, code_span, csv_line
from minutebook_audit.export.entries import ExportedEntry
from minutebook_audit.export.transcript import TranscriptBuilder, TranscriptLine
from minutebook_events.audit.trail import clear_fields_of, event_name
from minutebook_events.base import Event, JsonObject
from minutebook_events.envelope import Unreadable
from minutebook_integrity.signed_lines import SignedLines

ExportFormat: TypeAlias = Literal["jsonl", "csv", "markdown"]

MEDIA_TYPES: dict[ExportFormat, str] = {"jsonl": "application/jsonl", "csv": "text/csv", "markdown": "text/markdown"}
SUFFIXES: dict[ExportFormat, str] = {"jsonl": ".jsonl", "csv": ".csv", "markdown": ".md"}


class ExportWriter(Protocol):
    def begin(self, about: JsonObject) -> bytes: ...

    def add(self, read: ExportedEntry) -> bytes: ...

    def end(self) -> bytes: ...


class JsonLinesWriter:
    def __init__(self, audit: AuditContext, signed: SignedLines) -> None:
        self._audit, self._signed = audit, signed

    def begin(self, about: JsonObject) -> bytes:
        return self._signed.line({"type": "export", **about})

    def add(self, read: ExportedEntry) -> bytes:
        envelope = read.entry.envelope
        fields = {"type": "entry", "sequence": read.sequence, "hash": read.entry.hash}
        fields |= envelope.model_dump(exclude_none=True)
        if envelope.number == 1:
            fields["account"] = self._audit.name_of(read.chat.account_id)
        return self._signed.line(fields | {"events": [_fields(event) for event in read.entry.events]})

    def end(self) -> bytes:
        return self._signed.end()


def _fields(event: Event) -> JsonObject:
    if isinstance(event, Unreadable):
        return {"type": event.name, "version": event.clear["version"], "erased": True, **clear_fields_of(event)}
    return {"type": event_name(event), "version": event.version, **event.model_dump(mode="json", exclude_none=True)}


class CsvWriter:
    def __init__(self, audit: AuditContext) -> None:
        self._audit, self._transcript = audit, TranscriptBuilder()

    def begin(self, about: JsonObject) -> bytes:
        """Writes the header, with a byte order mark, without which Excel assumes a legacy encoding."""
        return csv_line(("chat_id", "entry", "time", "account_id", "account", *TranscriptLine._fields)).encode(
            "utf-8-sig"
        )

    def add(self, read: ExportedEntry) -> bytes:
        chat, envelope = read.chat, read.entry.envelope
        where = chat.chat_id, envelope.number, _time(read), chat.account_id, self._audit.name_of(chat.account_id)
        rows = (row for line in self._transcript.of(read) for row in _split_long_cells(line))
        return "".join(csv_line((*where, *row)) for row in rows).encode()

    def end(self) -> bytes:
        return b""


def _split_long_cells(line: TranscriptLine) -> Iterator[TranscriptLine]:
    yield line._replace(text=line.text[:LONGEST_CELL], person=line.person and line.person[:LONGEST_CELL])
    for start in range(LONGEST_CELL, len(line.text), LONGEST_CELL):
        yield TranscriptLine("Continued", line.text[start : start + LONGEST_CELL], line.role, line.message_id)


class MarkdownWriter:
    def __init__(self, audit: AuditContext) -> None:
        self._audit, self._transcript = audit, TranscriptBuilder()

    def begin(self, about: JsonObject) -> bytes:
        request = "".join(f"- {name}: {code_span(str(value))}\n" for name, value in about["selection"].items())
        return f"# Chats, exported {about['time']} by {code_span(about['actor']['id'])}\n\n{request}\n".encode()

    def add(self, read: ExportedEntry) -> bytes:
        blocks = []
        if read.entry.envelope.number == 1:
            owner = self._audit.name_of(read.chat.account_id) or read.chat.account_id
            blocks.append(f"## {code_span(read.chat.chat_id)} of {code_span(owner)}")
        for line in self._transcript.of(read):
            facts = " ".join(code_span(fact) for fact in (line.person, line.model, line.message_id) if fact)
            under = f" under {code_span(line.parent_id)}" if line.parent_id else ""
            blocks.append(f"**{line.role or line.event}**, {_time(read)} {facts}{under}".rstrip())
            blocks += [code_block(line.text)] if line.text else []
        return "".join(f"{block}\n\n" for block in blocks).encode()

    def end(self) -> bytes:
        return b""


def _time(read: ExportedEntry) -> str:
    return f"{read.entry.envelope.time:%Y-%m-%dT%H:%M:%SZ}"
