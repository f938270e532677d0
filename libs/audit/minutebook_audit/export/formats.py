"""The three ways to write an export."""

from collections.abc import Iterator
from typing import Literal, Protocol, TypeAlias

from minutebook_audit.desk import Desk
from minutebook_audit.export.minutes import Minute, Minutes
from minutebook_audit.export.reading import Read
from minutebook_audit.inert import LONGEST_CELL, code_block, code_span, csv_line
from minutebook_audit.integrity.signed_lines import SignedLines
from minutebook_events.audit.trail import clear_part, name_of
from minutebook_events.base import Event, JsonObject
from minutebook_events.envelope import Unreadable

Format: TypeAlias = Literal["jsonl", "csv", "markdown"]

MEDIA_TYPES: dict[Format, str] = {"jsonl": "application/jsonl", "csv": "text/csv", "markdown": "text/markdown"}
SUFFIXES: dict[Format, str] = {"jsonl": ".jsonl", "csv": ".csv", "markdown": ".md"}


class Writer(Protocol):
    def begin(self, about: JsonObject) -> bytes: ...

    def add(self, read: Read) -> bytes: ...

    def end(self) -> bytes: ...


class JsonLines:
    def __init__(self, desk: Desk, signed: SignedLines) -> None:
        self._desk, self._signed = desk, signed

    def begin(self, about: JsonObject) -> bytes:
        return self._signed.line({"type": "export", **about})

    def add(self, read: Read) -> bytes:
        envelope = read.entry.envelope
        fields = {"type": "entry", "sequence": read.sequence, "hash": read.entry.hash}
        fields |= envelope.model_dump(exclude_none=True)
        if envelope.number == 1:
            fields["account"] = self._desk.name_of(read.chat.account_id)
        return self._signed.line(fields | {"events": [_fields(event) for event in read.entry.events]})

    def end(self) -> bytes:
        return self._signed.end()


def _fields(event: Event) -> JsonObject:
    if isinstance(event, Unreadable):
        return {"type": event.name, "version": event.clear["version"], "erased": True, **clear_part(event)}
    return {"type": name_of(event), "version": event.version, **event.model_dump(mode="json", exclude_none=True)}


class Csv:
    def __init__(self, desk: Desk) -> None:
        self._desk, self._minutes = desk, Minutes()

    def begin(self, about: JsonObject) -> bytes:
        """Without a byte order mark, Excel takes the file for a legacy encoding."""
        return csv_line(("chat_id", "entry", "time", "account_id", "account", *Minute._fields)).encode("utf-8-sig")

    def add(self, read: Read) -> bytes:
        chat, envelope = read.chat, read.entry.envelope
        where = chat.chat_id, envelope.number, _time(read), chat.account_id, self._desk.name_of(chat.account_id)
        rows = (row for minute in self._minutes.of(read) for row in _in_cells(minute))
        return "".join(csv_line((*where, *row)) for row in rows).encode()

    def end(self) -> bytes:
        return b""


def _in_cells(minute: Minute) -> Iterator[Minute]:
    yield minute._replace(text=minute.text[:LONGEST_CELL], person=minute.person and minute.person[:LONGEST_CELL])
    for start in range(LONGEST_CELL, len(minute.text), LONGEST_CELL):
        yield Minute("Continued", minute.text[start : start + LONGEST_CELL], minute.role, minute.message_id)


class Markdown:
    def __init__(self, desk: Desk) -> None:
        self._desk, self._minutes = desk, Minutes()

    def begin(self, about: JsonObject) -> bytes:
        asked = "".join(f"- {name}: {code_span(str(value))}\n" for name, value in about["selection"].items())
        return f"# Chats, exported {about['time']} by {code_span(about['actor']['id'])}\n\n{asked}\n".encode()

    def add(self, read: Read) -> bytes:
        blocks = []
        if read.entry.envelope.number == 1:
            owner = self._desk.name_of(read.chat.account_id) or read.chat.account_id
            blocks.append(f"## {code_span(read.chat.chat_id)} of {code_span(owner)}")
        for minute in self._minutes.of(read):
            facts = " ".join(code_span(fact) for fact in (minute.person, minute.model, minute.message_id) if fact)
            under = f" under {code_span(minute.parent_id)}" if minute.parent_id else ""
            blocks.append(f"**{minute.role or minute.event}**, {_time(read)} {facts}{under}".rstrip())
            blocks += [code_block(minute.text)] if minute.text else []
        return "".join(f"{block}\n\n" for block in blocks).encode()

    def end(self) -> bytes:
        return b""


def _time(read: Read) -> str:
    return f"{read.entry.envelope.time:%Y-%m-%dT%H:%M:%SZ}"
