"""The facts of a chat, as the record keeps them."""

from typing import Literal, TypeAlias

from pydantic import Field

from minutebook_events.base import Clear, Event, JsonObject
from minutebook_events.errors import Problem
from minutebook_events.options import Options
from minutebook_events.outcome import Claim, FinishReason, Price, Provenance, Timings, TokenLogprob, Usage
from minutebook_events.parts import Part, Role

EndStatus: TypeAlias = Literal["finished", "failed", "cancelled"]
CancelReason: TypeAlias = Literal["asked", "hung_up"]
Purpose: TypeAlias = Literal["answer", "summary", "summary_then_answer"]


class ChatCreated(Event):
    """Here and elsewhere, `extras` is the door's own data, which the core never reads."""

    chat_id: Clear[str]
    owner: Clear[str]
    door: Clear[str]
    title: str | None = None
    extras: JsonObject = Field(default_factory=dict)


class ChatAnnotated(Event):
    """Replaces these keys of the chat's extras."""

    extras: JsonObject


class ChatHidden(Event):
    """Its owner deleted it. It takes no more messages, and stays in the record."""


class MessageAdded(Event):
    """A message that is `pending_on` a reply counts in other prompts only once that reply has ended, and not failed."""

    message_id: Clear[str]
    parent_id: Clear[str | None] = None
    pending_on: Clear[str | None] = None
    role: Clear[Role]
    parts: tuple[Part, ...]
    name: str | None = None
    extras: JsonObject = Field(default_factory=dict)


class MessageRemoved(Event):
    """The message, or its part at this index, is left out of later prompts."""

    message_id: Clear[str]
    part_index: Clear[int | None] = None


class ReplyStarted(Event):
    """Adds an empty assistant message, whose id is the reply's."""

    reply_id: Clear[str]
    parent_id: Clear[str]
    model: Clear[str]
    fingerprint: str | None = Field(None, description="Tells a retried request from another with the same key.")
    extras: JsonObject = Field(default_factory=dict)


class CompletionRequested(Event):
    """The prompt is the path from the root to the reply, as it stands at this event."""

    reply_id: Clear[str]
    completion_id: Clear[str]
    model: Clear[str]
    purpose: Clear[Purpose] = "answer"
    price: Clear[Price | None] = None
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
    cost: Clear[float | None] = None
    timings: Clear[Timings]
    claims: Clear[tuple[Claim, ...]]
    provenance: Clear[Provenance | None] = None
    parts: tuple[Part, ...]
    logprobs: tuple[TokenLogprob, ...] = ()
    stop_string: str | None = None
    problem: Problem | None = None


class ReplyEnded(Event):
    reply_id: Clear[str]
    status: Clear[EndStatus]


class ReplyHidden(Event):
    """Its owner deleted it from the door that made it. It stays in the record."""

    reply_id: Clear[str]


ReplyEvent: TypeAlias = CompletionRequested | CancelRequested | CompletionEnded | ReplyEnded | ReplyHidden
ChatEvent: TypeAlias = (
    ChatCreated | ChatAnnotated | ChatHidden | MessageAdded | MessageRemoved | ReplyStarted | ReplyEvent
)
