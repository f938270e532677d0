"""A door's request for a turn, and the commands that it becomes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice

from minutebook_events.agenda import Action, Agenda, Chore, OfferedTool
from minutebook_events.base import JsonObject
from minutebook_events.chat.assistant_use import AssistantUse
from minutebook_events.chat.commands import (
    AddMessages,
    ChatCommand,
    CreateChat,
    MessageDraft,
    Parent,
    ParentPlace,
    RequestReply,
    ResendHistory,
)
from minutebook_events.chat.events import Purpose, Thread
from minutebook_events.chat.request_source import RequestSource
from minutebook_events.chat.resend_matching import ResentHistory
from minutebook_events.errors import Problem
from minutebook_events.file_search import FileSearch
from minutebook_events.options import Options
from minutebook_events.outcome import Price
from minutebook_events.parts import ToolCall
from minutebook_gateway.core.ids import RequestIds
from minutebook_settings.models import Task

KNOWN_IS_CHEAPER_BY = 4
"""Work on a message that an earlier request also had takes at most this share of the time."""

_BYTES_PER_PART = 500


@dataclass(frozen=True)
class TurnRequest:
    """What a door asks for: add the messages in `drafts` to a chat, and start `count` sibling replies to them.

    `chat` is a command that creates the chat, or the id of one that exists. The last `provisional_count` of the
    drafts are left out of later prompts if the reply fails. The `leading_commands` go into the same entry,
    ahead of the messages.
    `tool_ids` name tools that minutebook looks up, and `tools` are complete definitions, which are offered as well.
    `search` names the collections and files that are searched before the model runs.
    """

    chat: CreateChat | str
    drafts: Sequence[MessageDraft]
    model: str | None
    options: Options
    count: int = 1
    parent: Parent = ParentPlace.HEAD
    purpose: Purpose = "answer"
    extras: JsonObject = field(default_factory=dict)
    provisional_count: int = 0
    leading_commands: Sequence[ChatCommand] = ()
    reply_ids: Sequence[str] = ()
    tool_ids: Sequence[str] = ()
    tools: Sequence[OfferedTool] = ()
    search: FileSearch | None = None
    max_calls: int | None = None
    defers_approvals: bool = False
    approved_calls: Sequence[ToolCall] = ()  # Only ever read from the record, never from a request.
    chores: Sequence[Chore] = ()
    action: Action | None = None
    require_idle: bool = False
    expand_variables: Callable[[str], str] = str  # Puts the door's variables into the folder's prompt.
    thread: Thread | None = None
    history: ResentHistory | None = None  # With it, only those of the drafts that the chat lacks are added.
    measured_size: int | None = None  # From before the history made every draft known.
    session: str | None = None
    source: RequestSource | None = None
    person: str | None = None
    task: Task = "chat"
    assistant: AssistantUse | None = None
    is_attended: bool = False  # Its door can ask the user or their client for a tool's input.

    @property
    def chat_id(self) -> str:
        return self.chat if isinstance(self.chat, str) else self.chat.chat_id

    @property
    def size(self) -> int:
        """In bytes, for choosing what to do in a thread."""
        if self.measured_size is not None:
            return self.measured_size
        sizes = [(_BYTES_PER_PART * len(draft.parts) + draft.length, draft.worked_out) for draft in self.drafts]
        return sum(size // KNOWN_IS_CHEAPER_BY if is_known else size for size, is_known in sizes)

    def reply_id(self, ids: RequestIds, index: int = 0) -> str:
        return self.reply_ids[index] if self.reply_ids else ids.make("reply", index)

    def plan(self, ids: RequestIds, model: str, price: Price | None, agenda: Agenda | None) -> "TurnPlan":
        replies = [self._reply(ids, index, model, price, agenda) for index in range(self.count)]
        drafts = {} if self.history else {ids.make("msg", index): draft for index, draft in enumerate(self.drafts)}
        commands: list[ChatCommand] = [
            *([] if isinstance(self.chat, str) else [replace(self.chat, person=self.person or self.chat.person)]),
            *self.leading_commands,
            *self._asking(ids, drafts, replies),
        ]
        return TurnPlan(
            [model, *(each.model for each in (agenda.fallbacks if agenda else ()))],
            commands,
            list(drafts),
            [reply.reply_id for reply in replies],
            [reply.completion_id for reply in replies],
        )

    def _asking(
        self, ids: RequestIds, drafts: dict[str, MessageDraft], replies: list[RequestReply]
    ) -> list[ChatCommand]:
        if self.history:
            return [ResendHistory(self.history, replies, partial(ids.make, "msg"), bool(self.provisional_count))]
        settled = dict(islice(drafts.items(), len(drafts) - self.provisional_count))
        pending = dict(islice(drafts.items(), len(settled), None))
        return [
            AddMessages(settled, self.parent),
            AddMessages(pending, ParentPlace.HEAD if settled else self.parent, pending_on=replies[0].reply_id),
            *replies,
        ]

    def _reply(
        self, ids: RequestIds, index: int, model: str, price: Price | None, agenda: Agenda | None
    ) -> RequestReply:
        options, first_parent = self.options, ParentPlace.HEAD if self.drafts else self.parent
        if options.seed is not None:  # With one seed for all, every sibling would say the same.
            options = options.model_copy(update={"seed": options.seed ^ index})
        return RequestReply(
            reply_id=self.reply_id(ids, index),
            completion_id=ids.make("cmpl", index),
            model=model,
            options=options,
            seed=ids.seed(index),
            parent=ParentPlace.BESIDE_HEAD if index else first_parent,
            fingerprint=ids.fingerprint,
            purpose=self.purpose,
            price=price,
            extras=self.extras,
            agenda=agenda,
            action=self.action,
            require_idle=self.require_idle,
            thread=self.thread,
            session=self.session,
            source=self.source,
            person=self.person,
            asked_model=self.model,
            assistant=self.assistant,
        )


@dataclass(frozen=True)
class TurnPlan:
    """`models` has the reply's own model, and then its fallbacks."""

    models: list[str]
    commands: list[ChatCommand]
    message_ids: list[str]
    reply_ids: list[str]
    completion_ids: list[str]

    def passing_over(self, problems: Sequence[Problem]) -> list[ChatCommand]:
        """The commands, when the first models cannot take the replies for these reasons."""
        if not problems:
            return self.commands
        return [_passing_over(each, problems) for each in self.commands]


def _passing_over(command: ChatCommand, problems: Sequence[Problem]) -> ChatCommand:
    if isinstance(command, ResendHistory):
        return replace(command, replies=[replace(each, passed_over=problems) for each in command.replies])
    return replace(command, passed_over=problems) if isinstance(command, RequestReply) else command
