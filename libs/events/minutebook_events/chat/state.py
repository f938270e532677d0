"""A chat as it stands: a tree of messages, some of which are replies."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from minutebook_events.base import JsonObject, Value
from minutebook_events.chat.events import EndStatus, Purpose
from minutebook_events.errors import Problem, not_found
from minutebook_events.options import Options
from minutebook_events.outcome import Claim, FinishReason, Price, Provenance, Timings, TokenLogprob, Usage
from minutebook_events.parts import Part, Role


class Outcome(Value):
    reason: FinishReason
    usage: Usage
    cost: float | None = None
    timings: Timings
    claims: tuple[Claim, ...]
    provenance: Provenance | None = None
    logprobs: tuple[TokenLogprob, ...] = ()
    stop_string: str | None = None
    problem: Problem | None = None


class Completion(Value):
    """One run of a model."""

    id: str
    model: str
    options: Options
    seed: int
    purpose: Purpose
    price: Price | None = None
    revision: int
    first_part: int = Field(description="How many parts its reply had before it.")
    outcome: Outcome | None = None


class Reply(Value):
    """One assistant turn."""

    model: str
    status: Literal["active"] | EndStatus = "active"
    ended_in: int | None = None
    cancel_requested: bool = False
    hidden: bool = False
    fingerprint: str | None = None
    completions: tuple[Completion, ...] = ()

    @property
    def running(self) -> Completion | None:
        return next((completion for completion in self.completions if completion.outcome is None), None)


class Removal(Value):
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
    removals: tuple[Removal, ...] = ()
    reply: Reply | None = None

    def removed(self, revision: int) -> set[int | None]:
        """The indexes of the parts that were gone by then. None stands for the whole message."""
        return {removal.part_index for removal in self.removals if removal.revision <= revision}


class ChatSummary(Value):
    id: str
    owner: str
    door: str
    title: str | None = None
    extras: JsonObject = Field(default_factory=dict)
    created_at: datetime
    updated_at: datetime
    revision: int = Field(0, description="How many events the chat has had.")
    hidden: bool = False
    head: str | None = Field(None, description="The newest message, where the next one goes unless told otherwise.")
    active: tuple[str, ...] = Field((), description="The replies that have not ended.")


class Chat(ChatSummary):
    messages: dict[str, Message] = Field(default_factory=dict)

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
