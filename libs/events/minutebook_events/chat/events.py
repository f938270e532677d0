"""The facts of a chat, as the record keeps them."""

from typing import Literal, TypeAlias

from pydantic import Field

from minutebook_events.base import Clear, Event, JsonObject
from minutebook_events.errors import Problem
from minutebook_events.options import Options
from minutebook_events.outcome import Claim, FinishReason, Provenance, Timings, Usage
from minutebook_events.parts import Part, Role

EndStatus: TypeAlias = Literal["finished", "failed", "cancelled"]
CancelReason: TypeAlias = Literal["asked", "hung_up"]


class ChatCreated(Event):
    chat_id: Clear[str]
    owner: Clear[str]
    door: Clear[str]
    title: str | None = None
    extras: JsonObject = Field(default_factory=dict, description="The door's own data, which the core never reads.")


class MessageAdded(Event):
    message_id: Clear[str]
    parent_id: Clear[str | None] = None
    role: Clear[Role]
    parts: tuple[Part, ...]
    name: str | None = None


class ReplyStarted(Event):
    """Adds an empty assistant message, whose id is the reply's."""

    reply_id: Clear[str]
    parent_id: Clear[str]
    model: Clear[str]
    fingerprint: str | None = Field(None, description="Tells a retried request from another with the same key.")


class CompletionRequested(Event):
    """The prompt is the path from the root to the reply, without the replies that were `unfinished` at the time."""

    reply_id: Clear[str]
    completion_id: Clear[str]
    model: Clear[str]
    unfinished: Clear[tuple[str, ...]] = ()
    options: Options
    seed: int


class CancelRequested(Event):
    reply_id: Clear[str]
    reason: Clear[CancelReason]


class CompletionEnded(Event):
    reply_id: Clear[str]
    completion_id: Clear[str]
    model: Clear[str]
    reason: Clear[FinishReason]
    usage: Clear[Usage]
    timings: Clear[Timings]
    claims: Clear[tuple[Claim, ...]]
    provenance: Clear[Provenance | None] = None
    parts: tuple[Part, ...]
    stop_string: str | None = None
    problem: Problem | None = None


class ReplyEnded(Event):
    reply_id: Clear[str]
    status: Clear[EndStatus]


ReplyEvent: TypeAlias = CompletionRequested | CancelRequested | CompletionEnded | ReplyEnded
ChatEvent: TypeAlias = ChatCreated | MessageAdded | ReplyStarted | ReplyEvent
