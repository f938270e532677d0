"""A chat as another product kept it, and the commands that make it one of ours."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import TypeAlias

from minutebook_events.base import JsonObject
from minutebook_events.chat.client_merge import ClientMessage, MergeMessages
from minutebook_events.chat.commands import ChatCommand, CreateChat
from minutebook_events.chat.metadata import ArchiveChat, DateChat, PinChat, check_title
from minutebook_events.chat.trees import resolve_parents
from minutebook_events.errors import Refusal
from minutebook_events.foreign_exports.pieces import (
    AttachedFile,
    ImportNote,
    Piece,
    ResultPiece,
    UnknownContent,
    arrange_pieces,
    digest,
)
from minutebook_events.parts import Citation, File, Image, Part, Reasoning, Role, Text

KeepFile: TypeAlias = Callable[[AttachedFile], Image | File | None]
"""Gives the part for a file, or None if its bytes are not to be had."""

MISSING_FILES = "missing_files"
"""The key of a message's extras that names the files that its export lacked."""

UNREAD = "Messages that could not be read, and were left out"
EMPTY = "Messages with nothing in them, which were left out"
_UNKNOWN = "Pieces of content of an unknown type, each kept as an attached JSON file"


class UnreadableChat(Refusal):
    """A chat that is there, and cannot be brought in."""

    def __init__(self, message: str) -> None:
        super().__init__("invalid_request", message)


class EmptyChat(Refusal):
    """A chat with nothing in it to lose."""

    def __init__(self, message: str) -> None:
        super().__init__("invalid_request", message)


@dataclass
class ImportedTurn:
    """A node of the source's tree. With no pieces it is only a link; if it `goes_on`, it merges with its only child."""

    id: str
    parent_id: str | None
    role: Role = "assistant"
    pieces: list[Piece] = field(default_factory=list)
    time: datetime | None = None
    extras: JsonObject = field(default_factory=dict)
    goes_on: bool = False

    @property
    def says_something(self) -> bool:
        return any(map(_has_content, self.pieces))


@dataclass
class ImportedConversation:
    """A chat read from an export. Siblings among its `turns` are oldest first."""

    product: str
    id: str
    title: str
    turns: list[ImportedTurn]
    current: str = ""
    created_at: datetime | None = None
    updated_at: datetime | None = None
    pinned: bool = False
    archived: bool = False
    extras: JsonObject = field(default_factory=dict)
    notes: list[ImportNote] = field(default_factory=list)

    @property
    def identity(self) -> str:
        """A key that is the same in every export that holds this chat."""
        return f"{self.product} {self.id or digest(repr((self.title, self.turns)))}"


def commands_of(chat: ImportedConversation, chat_id: str, keep: KeepFile, notes: list[ImportNote]) -> list[ChatCommand]:
    """Returns the commands that create the chat, and adds to `notes`. Raises Refusal for a chat with nothing in it."""
    turns, current = _as_messages(chat)
    _check(chat, turns)
    check_title(chat.title)  # Before any of its files is stored.
    notes += chat.notes
    times = [turn.time for turn in chat.turns if turn.time]
    created_at = chat.created_at or min(times, default=chat.updated_at)
    copies = with_times([_copy(turn, keep, notes) for turn in turns], created_at)
    parents = {copy.parent_id for copy in copies}
    leaves = [copy for copy in reversed(copies) if copy.id not in parents]
    newest = max(leaves, key=lambda copy: copy.written_at.timestamp() if copy.written_at else 0)
    extras = {"imported_from": {"product": chat.product, "id": chat.id or None} | chat.extras}
    return [
        CreateChat(chat_id, "native", chat.title or None, extras),
        MergeMessages(copies, _id(current) if current else newest.id),
        PinChat(chat.pinned),
        ArchiveChat(chat.archived),
        *([DateChat(created_at, chat.updated_at or max(times, default=created_at))] if created_at else []),
    ]


def with_times(copies: Iterable[ClientMessage], start: datetime | None) -> list[ClientMessage]:
    """A message with no time has its parent's, or else the chat's: anything but the day of the import."""
    by_id = {copy.id: copy for copy in copies}
    times: dict[str | None, datetime | None] = {None: start}
    for id, parent_id in resolve_parents({id: copy.parent_id for id, copy in by_id.items()}, {}).items():
        times[id] = by_id[id].written_at or times[parent_id]
    return [copy if copy.written_at else replace(copy, written_at=times[id]) for id, copy in by_id.items()]


def is_blank(parts: Iterable[Part] | None) -> bool:
    return all(isinstance(part, Text) and not part.text for part in parts or ())


def file_parts(file: AttachedFile, keep: KeepFile, missing: list[str]) -> Iterator[Image | File]:
    """Yields a file's part. A missing file is replaced by a short text file that both people and models understand."""
    if (part := keep(file)) is None:
        missing.append(name := (file.name or "".join(file.keys[:1]) or "file")[:200])
        text = f"The file {name!r} was attached here, but it did not come with the import."
        part = keep(AttachedFile(f"{name} (missing).txt", media_type="text/plain; charset=utf-8", data=text.encode()))
    yield from filter(None, [part])


def _as_messages(chat: ImportedConversation) -> tuple[list[ImportedTurn], str | None]:
    """Returns the turns, parents first, without empty ones and with each reply's steps merged, and the current id."""
    turns = list(_in_order(chat))
    stands_for: dict[str | None, str | None] = {None: None}
    for turn in turns:
        turn.parent_id = stands_for[turn.parent_id]
        stands_for[turn.id] = turn.id if turn.says_something else turn.parent_id
    turns = [turn for turn in turns if stands_for[turn.id] == turn.id]
    children = Counter(turn.parent_id for turn in turns)
    holders: dict[str | None, ImportedTurn] = {}
    for turn in turns:
        above = holders.get(turn.parent_id)
        if above and above.goes_on and above.role == turn.role and children[turn.parent_id] == 1:
            above.pieces += turn.pieces
            above.time, above.goes_on, above.extras = turn.time or above.time, turn.goes_on, above.extras | turn.extras
            holders[turn.id] = above
        else:
            turn.parent_id, holders[turn.id] = above.id if above else None, turn
    current = holders.get(stands_for.get(chat.current))
    return [turn for turn in turns if holders[turn.id] is turn], current.id if current else None


def _in_order(chat: ImportedConversation) -> Iterator[ImportedTurn]:
    """Yields copies of the turns, depth first. Where several share an id, children go to the first."""
    turns: dict[str, ImportedTurn] = {}
    for index, turn in enumerate(chat.turns):
        id = turn.id
        while id in turns:
            id += f" {index}"
        turns[id] = replace(turn, id=id, pieces=list(turn.pieces))
    parents, children = resolve_parents({id: turn.parent_id for id, turn in turns.items()}, {}), defaultdict(list)
    for id, turn in reversed(turns.items()):
        turn.parent_id = parents[id]
        children[turn.parent_id].append(turn)
    waiting = children[None]
    while waiting:
        yield (turn := waiting.pop())
        waiting += children[turn.id]


def _has_content(piece: Piece) -> bool:
    return bool(piece.text) if isinstance(piece, Text | Reasoning | ResultPiece) else True


def _check(chat: ImportedConversation, turns: list[ImportedTurn]) -> None:
    pieces = [piece for turn in turns for piece in turn.pieces if _has_content(piece)]
    if any(not isinstance(piece, UnknownContent | Citation) for piece in pieces):
        return
    if turns or any(note.what == UNREAD for note in chat.notes):
        types = sorted({piece.type for piece in pieces if isinstance(piece, UnknownContent)})
        cause = f" Their content is of an unknown type: {', '.join(types[:5])}." if types else ""
        raise UnreadableChat(f"It is a chat from {chat.product}, but none of its messages can be read.{cause}")
    raise EmptyChat(f"It is a chat from {chat.product} with nothing in it.")


def _copy(turn: ImportedTurn, keep: KeepFile, notes: list[ImportNote]) -> ClientMessage:
    parts: list[Part] = []
    missing: list[str] = []
    for each in arrange_pieces(turn.pieces, turn.id):
        if isinstance(each, UnknownContent):
            notes.append(ImportNote(_UNKNOWN, each.type))
            data = json.dumps(each.fields, ensure_ascii=False).encode()
            each = AttachedFile(f"{each.type}.json", media_type="application/json", data=data)
        parts += file_parts(each, keep, missing) if isinstance(each, AttachedFile) else [each]
    extras = turn.extras | ({MISSING_FILES: missing} if missing else {})
    parent_id = None if turn.parent_id is None else _id(turn.parent_id)
    return ClientMessage(
        _id(turn.id), parent_id, turn.role, parts_for_role(turn.role, parts), extras, written_at=turn.time
    )


def parts_for_role(role: Role, parts: Iterable[Part]) -> tuple[Part, ...]:
    """A reply's pictures count as generated, since a model takes no picture in a message of its own."""
    return tuple(
        part.model_copy(update={"id": f"img_{digest(part.url)}"})
        if role == "assistant" and isinstance(part, Image) and part.name
        else part
        for part in parts
    )


def _id(name: str) -> str:
    return f"msg_{digest(name)}"
