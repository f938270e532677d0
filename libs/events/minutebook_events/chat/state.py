"""A chat as it stands: a tree of messages, some of which are replies."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from pydantic import Field

from minutebook_events.base import JsonObject, Value
from minutebook_events.chat.events import Origin
from minutebook_events.chat.extractions import Extraction
from minutebook_events.chat.reply import Reply, ToolStep
from minutebook_events.erasing.fingerprints import Fingerprint
from minutebook_events.errors import not_found
from minutebook_events.parts import Part, Role, ToolCall, with_contents


class Omission(Value):
    part_index: int | None = None
    revision: int


class Message(Value):
    id: str
    parent_id: str | None = None
    role: Role
    parts: tuple[Part, ...] = ()
    name: str | None = None
    extras: JsonObject = Field(default_factory=dict)
    created_at: datetime
    pending_on: str | None = None
    omissions: tuple[Omission, ...] = ()
    edited: bool = False
    erased: Literal["whole", "part"] | None = Field(None, description="How much of it an erasure has removed.")
    feedback: Literal["positive", "negative"] | None = None
    reply: Reply | None = None

    def omitted(self, revision: int) -> set[int | None]:
        """The indexes of the parts that were gone by then. None stands for the whole message."""
        return {omission.part_index for omission in self.omissions if omission.revision <= revision}

    def tool_call_of(self, call: ToolStep) -> ToolCall:
        """What the model wrote to make one of this reply's calls."""
        part = self.parts[call.part_index or 0]
        assert isinstance(part, ToolCall)
        return part

    def added_by(self, call: ToolStep) -> tuple[Part, ...]:
        return self.parts[slice(*call.added_parts)]


def holds_any(messages: Iterable[Message], *kinds: type[Value]) -> bool:
    """Whether there is a part of such a class, in a tool's result or not. Most prompts can skip most steps by this."""
    parts = with_contents([part for message in messages for part in message.parts])
    return not set(map(type, parts)).isdisjoint(kinds)


class DeletedMessage(Value):
    """Enough of a deleted message to know it in a stale copy of the chat. A reply has no `digest` of its text."""

    parent_id: str | None = None
    digest: str | None = None


class Share(Value):
    id: str
    revision: int


class ChatSummary(Value):
    id: str
    owner: str
    door: str
    origin: Origin | None = None
    person: str | None = None
    session: str | None = Field(None, description="The client's own id for the conversation.")
    client: str | None = Field(None, description="The program that made its first stateless call.")
    title: str | None = None
    title_generated: bool = False
    folder_id: str | None = None
    pinned: bool = False
    archived: bool = False
    tags: tuple[str, ...] = ()
    share: Share | None = None
    share_readers: tuple[str, ...] | None = Field(None, description="If set, only these may open the share.")
    readers: tuple[str, ...] = Field((), description="The accounts and groups that may read the chat as it goes on.")
    extras: JsonObject = Field(default_factory=dict)
    created_at: datetime
    updated_at: datetime
    revision: int = Field(0, description="How many events the chat has had.")
    edited_in: int = Field(0, description="The last revision that rewrote a message, and with it past prompts.")
    hidden: bool = False
    head: str | None = Field(None, description="The newest message, where the next one goes unless told otherwise.")
    active: tuple[str, ...] = Field((), description="The replies that have not ended, or whose chores have not.")


class Chat(ChatSummary):
    messages: dict[str, Message] = Field(default_factory=dict)
    former_titles: tuple[str, ...] = Field((), description="Their digests, so that no stale copy brings one back.")
    extractions: dict[str, Extraction] = Field(default_factory=dict, description="By `file_key`.")
    deleted_messages: dict[str, DeletedMessage] = Field(default_factory=dict)
    deleted_retractions: tuple[str, ...] = Field((), description="Deleted replies whose output must stay withheld.")
    fingerprints: tuple[Fingerprint, ...] = Field((), description="Of what was erased, and must not come back.")

    def message(self, message_id: str) -> Message:
        if (message := self.messages.get(message_id)) is None:
            raise not_found("message", message_id)
        return message

    def reply(self, reply_id: str) -> Reply:
        message = self.messages.get(reply_id)
        if message is None or message.reply is None:
            raise not_found("reply", reply_id)
        return message.reply

    def path(self, message_id: str | None) -> list[Message]:
        """The messages from the root down to this one."""
        path = []
        while message_id is not None:
            path.append(self.messages[message_id])
            message_id = path[-1].parent_id
        return path[::-1]
