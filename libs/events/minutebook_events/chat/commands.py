"""What can be asked of a chat. The caller chooses ids, so a command that is sent twice acts once."""

from dataclasses import dataclass, field
from enum import Enum
from typing import TypeAlias

from minutebook_events.base import JsonObject
from minutebook_events.chat.events import CancelReason, Purpose
from minutebook_events.options import Options
from minutebook_events.outcome import Price
from minutebook_events.parts import Part, Role
from minutebook_events.run import Run


class Place(Enum):
    HEAD = "under the chat's newest message"
    BESIDE_HEAD = "as a sibling of the chat's newest message"


Parent: TypeAlias = str | Place | None


@dataclass(frozen=True)
class CreateChat:
    chat_id: str
    door: str
    title: str | None = None
    extras: JsonObject = field(default_factory=dict)


@dataclass(frozen=True)
class AnnotateChat:
    extras: JsonObject


@dataclass(frozen=True)
class HideChat:
    pass


@dataclass(frozen=True)
class Draft:
    role: Role
    parts: tuple[Part, ...]
    name: str | None = None
    extras: JsonObject = field(default_factory=dict)


@dataclass(frozen=True)
class AddMessages:
    """Each message goes under the one before it."""

    drafts: dict[str, Draft]
    parent: Parent = Place.HEAD
    pending_on: str | None = None


@dataclass(frozen=True)
class RemoveMessage:
    message_id: str
    part_index: int | None = None


@dataclass(frozen=True)
class RequestReply:
    reply_id: str
    completion_id: str
    model: str
    options: Options
    seed: int
    parent: Parent = Place.HEAD
    fingerprint: str | None = None
    purpose: Purpose = "answer"
    price: Price | None = None
    extras: JsonObject = field(default_factory=dict)


@dataclass(frozen=True)
class HideReply:
    reply_id: str


@dataclass(frozen=True)
class CancelReply:
    reply_id: str
    reason: CancelReason = "asked"


@dataclass(frozen=True)
class EndCompletion:
    reply_id: str
    completion_id: str
    run: Run


ChatCommand: TypeAlias = (
    CreateChat
    | AnnotateChat
    | HideChat
    | AddMessages
    | RemoveMessage
    | RequestReply
    | HideReply
    | CancelReply
    | EndCompletion
)
