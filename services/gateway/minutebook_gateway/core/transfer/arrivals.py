"""One record of an import. Its chat's id follows from the record, so a second run adds nothing."""

import asyncio
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from hashlib import sha256
from typing import Any, TypeAlias

from minutebook_events.base import JsonObject
from minutebook_events.chat.commands import ChatCommand
from minutebook_events.chat.merging import MergeMessages
from minutebook_events.chat.state import Chat
from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal
from minutebook_events.exports.catching_up import catching_up
from minutebook_events.exports.conversation import Conversation, Keep, Unreadable, commands_of, is_blank
from minutebook_events.exports.pieces import Note
from minutebook_events.exports.recognition import conversation_in, parse_record
from minutebook_events.folders import Folders
from minutebook_events.json_records import Record
from minutebook_events.json_text import PastALimit
from minutebook_gateway.core.gateway import Gateway
from minutebook_gateway.core.ids import Ids
from minutebook_gateway.core.transfer.archive import Archive
from minutebook_gateway.core.transfer.chat_files import ChatFiles
from minutebook_gateway.core.transfer.own_lines import OwnLines
from minutebook_gateway.core.transfer.records import FORMAT
from minutebook_log.layout import is_id
from minutebook_log.service import aside_if_large

Translate: TypeAlias = Callable[[JsonObject, str, Folders, Keep, list[Note]], list[ChatCommand]]
"""Given a record that is a door's own document, an id for its chat, and the owner's folders. It adds to the notes."""


@dataclass
class Arrival:
    """A record, read. `conversation` is set for the products that have a reader."""

    fields: JsonObject
    conversation: Conversation | None
    size: int
    notes: list[Note] = field(default_factory=list)

    @classmethod
    def of(cls, record: Record) -> "Arrival":
        if record.fault:
            raise Unreadable(f"It cannot be read: {record.fault}.")
        try:
            fields = parse_record(record.text)
        except PastALimit as error:
            raise Unreadable(f"It cannot be read as JSON: {error}.") from None
        except ValueError as error:
            raise Refusal("invalid_request", f"It cannot be read as JSON: {error}.") from None
        if not isinstance(fields, dict):
            raise Refusal("invalid_request", "It is not a JSON object.")
        return cls(fields, conversation_in(fields), len(record.text))

    @property
    def is_ours(self) -> bool:
        return self.fields.get("format") == FORMAT

    @property
    def is_a_folder(self) -> bool:
        return self.is_ours and self.fields.get("type") == "folder"

    @property
    def is_a_document(self) -> bool:
        return not self.is_ours and not self.conversation

    @property
    def source_id(self) -> Any:
        """A bare document's `id` is often empty, or its original's."""
        return self.fields.get("id") if "chat" in self.fields or "format" in self.fields else None

    def identity(self) -> str:
        if self.conversation:
            return self.conversation.identity
        known_by = [self.source_id, self.fields.get("created_at")] if self.source_id else self.fields
        return sha256(json.dumps(known_by, sort_keys=True).encode()).hexdigest()

    def names(self) -> dict[str, str]:
        document = self.fields["chat"] if isinstance(self.fields.get("chat"), dict) else {}
        names = {name: self.fields.get(name) or document.get(name) for name in ("id", "title")}
        names |= {"id": self.conversation.id, "title": self.conversation.title} if self.conversation else {}
        return {name: value[:100] for name, value in names.items() if value and isinstance(value, str)}


@dataclass(frozen=True)
class Plan:
    """With no `commands`, the owner has all of it already."""

    chat_id: str
    is_new: bool
    commands: list[ChatCommand]
    files: ChatFiles

    @property
    def is_blank(self) -> bool:
        merges = [command for command in self.commands if isinstance(command, MergeMessages)]
        return self.is_new and bool(merges) and all(is_blank(copy.parts) for merge in merges for copy in merge.copies)


class Arrivals:
    def __init__(self, gateway: Gateway, owner: Actor, translate: Translate, archive: Archive | None) -> None:
        self._gateway, self._owner, self._translate, self._archive = gateway, owner, translate, archive
        self.own_lines = OwnLines(gateway, owner)
        self._one_file_at_a_time = asyncio.Lock()

    async def plan(self, arrival: Arrival, folders: Folders, identity: str | None) -> Plan:
        """With no `identity`, it makes a new chat whatever is there."""
        files = ChatFiles(self._archive, self._gateway.settings.attachments.max_mb, arrival.notes)
        if identity and await self._is_the_owners_own(arrival):
            return Plan(arrival.source_id, False, [], files)
        chat_id, chat = await self._place_of(identity) if identity else (Ids().make("chat"), None)
        if arrival.is_ours:
            commands = await self.own_lines.commands_of(arrival.fields, chat_id, files)
        else:
            work = partial(self._commands, arrival, chat_id, folders, files.keep)
            commands = await (asyncio.to_thread(work) if self._archive else aside_if_large(arrival.size, work))
        if chat:
            commands = await aside_if_large(arrival.size, catching_up, chat, commands, arrival.notes)
        return Plan(chat_id, chat is None, commands, files)

    async def store(self, plan: Plan, size: int) -> None:
        log = self._gateway.log
        self._gateway.storage.check()
        async with self._one_file_at_a_time:
            commands = await plan.files.stored(plan.commands, partial(log.files.put, log.chats.subject(plan.chat_id)))
        await self._gateway.library.write(plan.chat_id, self._owner, *commands, size=size)

    def _commands(self, arrival: Arrival, chat_id: str, folders: Folders, keep: Keep) -> list[ChatCommand]:
        if arrival.conversation:
            return commands_of(arrival.conversation, chat_id, keep, arrival.notes)
        return self._translate(arrival.fields, chat_id, folders, keep, arrival.notes)

    async def _is_the_owners_own(self, arrival: Arrival) -> bool:
        if arrival.conversation or not isinstance(id := arrival.source_id, str) or not is_id(id):
            return False
        original = (await self._gateway.log.chats.load(id)).state
        return original is not None and original.owner == self._owner.id and not original.hidden

    async def _place_of(self, identity: str) -> tuple[str, Chat | None]:
        """A chat that its owner has since deleted comes in anew."""
        ids = Ids.derived(self._gateway.secret, self._owner.id, "import", identity)
        while (found := await self._gateway.log.chats.load(id := ids.make("chat"))).state and found.state.hidden:
            ids = ids.again()
        if found.tombstone:
            raise Refusal("conflict", "It was imported before, and has been erased.")
        return id, found.state
