"""What can be asked of a chat. The caller chooses ids, so a command that is sent twice acts once."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

from minutebook_events.agenda import Action, Agenda
from minutebook_events.base import JsonObject
from minutebook_events.chat.assistant_use import AssistantUse
from minutebook_events.chat.client_merge import MergingCommand
from minutebook_events.chat.events import CancelReason, Origin, Purpose, Thread
from minutebook_events.chat.extractions import NoteExtraction
from minutebook_events.chat.message_edits import EditingCommand
from minutebook_events.chat.metadata import MetadataCommand
from minutebook_events.chat.recipe import Recipe
from minutebook_events.chat.request_source import RequestSource
from minutebook_events.completion_run import CompletionRun
from minutebook_events.errors import Problem
from minutebook_events.options import Options
from minutebook_events.outcome import Price
from minutebook_events.parts import File, Image, Part, Role, length_of, with_contents
from minutebook_events.tool_run import ToolRun

if TYPE_CHECKING:
    from minutebook_events.chat.resend_matching import ResentHistory


class ParentPlace(Enum):
    HEAD = "under the chat's newest message"
    BESIDE_HEAD = "as a sibling of the chat's newest message"


Parent: TypeAlias = str | ParentPlace | None


@dataclass(frozen=True)
class CreateChat:
    """An account makes chats for itself alone. A service, or the host, may name an `owner`."""

    chat_id: str
    door: str
    title: str | None = None
    extras: JsonObject = field(default_factory=dict)
    origin: Origin | None = None
    person: str | None = None
    owner: str | None = None


@dataclass(frozen=True)
class AnnotateChat:
    extras: JsonObject


@dataclass(frozen=True)
class HideChat:
    pass


@dataclass(frozen=True)
class MessageDraft:
    role: Role
    parts: tuple[Part, ...]
    name: str | None = None
    extras: JsonObject = field(default_factory=dict)
    written_at: datetime | None = None

    # A client may resend a draft hundreds of times, so these are worked out once. None is stored.

    @cached_property
    def length(self) -> int:
        return sum(map(length_of, with_contents(self.parts)))

    @cached_property
    def has_attachments(self) -> bool:
        return any(isinstance(part, Image | File) for part in with_contents(self.parts))

    @cached_property
    def worked_out(self) -> dict[str, Any]:
        """A memo for comparing it."""
        return {}


@dataclass(frozen=True)
class AddMessages:
    """Each message goes under the one before it."""

    drafts: dict[str, MessageDraft]
    parent: Parent = ParentPlace.HEAD
    pending_on: str | None = None


@dataclass(frozen=True)
class OmitMessage:
    message_id: str
    part_index: int | None = None


@dataclass(frozen=True)
class RequestReply:
    """With an `action`, the reply begins with that action's handler, and not with a completion."""

    reply_id: str
    completion_id: str
    model: str
    options: Options
    seed: int
    parent: Parent = ParentPlace.HEAD
    fingerprint: str | None = None
    purpose: Purpose = "answer"
    price: Price | None = None
    extras: JsonObject = field(default_factory=dict)
    agenda: Agenda | None = None
    action: Action | None = None
    require_idle: bool = False  # Refused while a reply on its path is being written.
    thread: Thread | None = None
    recipe: Recipe | None = None
    session: str | None = None
    source: RequestSource | None = None
    person: str | None = None
    asked_model: str | None = None
    assistant: AssistantUse | None = None
    passed_over: Sequence[Problem] = ()  # Why the model, and then each fallback, cannot take it now.


@dataclass(frozen=True)
class ResendHistory:
    """Starts sibling replies to a whole history. If it is `provisional`, its new messages are pending on the first."""

    history: "ResentHistory"
    replies: Sequence[RequestReply]
    message_id: Callable[[int], str]
    provisional: bool = False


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
    run: CompletionRun


@dataclass(frozen=True)
class MoveCompletion:
    reply_id: str
    completion_id: str
    run: CompletionRun


@dataclass(frozen=True)
class EndCall:
    reply_id: str
    step_id: str
    run: ToolRun


@dataclass(frozen=True)
class EndCheck:
    """Ends a check. `tripped` names the guardrail that tripped, if any."""

    reply_id: str
    step_id: str
    at: datetime
    tripped: str | None = None
    reason: str = ""


@dataclass(frozen=True)
class GiveInput:
    """Answers a waiting call with one of `approval`, `result` and `answers`: whichever the call waits for."""

    reply_id: str
    step_id: str
    approval: bool | None = None
    reason: str = ""
    result: str | None = None
    is_error: bool = False
    answers: Mapping[str, Sequence[str]] | None = None


@dataclass(frozen=True)
class RequestAside:
    """A running tool or check puts a question to a model."""

    reply_id: str
    for_step_id: str
    completion_id: str
    model: str
    question: str
    options: Options
    seed: int
    price: Price | None = None


StepCommand: TypeAlias = CancelReply | EndCompletion | MoveCompletion | EndCall | EndCheck | GiveInput | RequestAside
ChatCommand: TypeAlias = (
    CreateChat
    | AnnotateChat
    | HideChat
    | AddMessages
    | NoteExtraction
    | OmitMessage
    | RequestReply
    | ResendHistory
    | HideReply
    | StepCommand
    | MetadataCommand
    | EditingCommand
    | MergingCommand
)
