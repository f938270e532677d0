"""What people want to read of an entry: all that was said, also what was later edited, retracted or deleted."""

from collections.abc import Iterator
from typing import NamedTuple

from minutebook_audit.export.reading import Read
from minutebook_audit.replay.narration import worded
from minutebook_events.audit.erasure import tombstone_of
from minutebook_events.audit.people import person_in
from minutebook_events.audit.trail import name_of
from minutebook_events.base import Event
from minutebook_events.chat.editing import MessageDeleted, MessageEdited, MessageRewritten
from minutebook_events.chat.events import (
    ChatCreated,
    ChatHidden,
    CompletionEnded,
    CompletionRequested,
    MessageAdded,
    MessageOmitted,
    ReplyStarted,
)
from minutebook_events.chat.filing import ChatTitled
from minutebook_events.chat.step_events import ReplyRetracted, ToolCallEnded
from minutebook_events.envelope import Unreadable
from minutebook_events.parts import Part


class Minute(NamedTuple):
    event: str
    text: str = ""
    role: str | None = None
    message_id: str | None = None
    parent_id: str | None = None
    person: str | None = None
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None


class Minutes:
    """Takes one chat's entries after another's, in order."""

    def __init__(self) -> None:
        self._replies: dict[str, ReplyStarted] = {}
        self._instructions: str | None = None

    def of(self, read: Read) -> Iterator[Minute]:
        if read.entry.envelope.number == 1:
            self._replies, self._instructions = {}, None
        if tombstone := tombstone_of(read.entry):
            yield Minute("Erased", f"By {tombstone.actor.id} ({tombstone.cause}). {tombstone.reason}".strip())
        for event in read.entry.events:
            if minute := self._of(event):
                yield minute._replace(person=minute.person or person_in(read.entry.events))

    def _of(self, event: Event) -> Minute | None:
        name = name_of(event)
        match event:
            case ChatCreated() | ChatTitled():
                return Minute(name, event.title or "")
            case Unreadable(name="ChatCreated"):
                return Minute(name, "Its key is gone, so it cannot be read.")
            case MessageAdded():
                return Minute(name, _text(event.parts), event.role, event.message_id, event.parent_id)
            case MessageRewritten():
                return Minute(name, _text(event.parts), event.role, event.message_id)
            case MessageEdited():
                return Minute(name, event.text, message_id=event.message_id)
            case MessageOmitted() | MessageDeleted():
                return Minute(name, message_id=event.message_id)
            case ChatHidden():
                return Minute(name)
        return self._of_a_reply(name, event)

    def _of_a_reply(self, name: str, event: Event) -> Minute | None:
        match event:
            case ReplyStarted():
                self._replies[event.reply_id] = event
            case CompletionRequested() if event.options.instructions not in (None, self._instructions):
                self._instructions = event.options.instructions
                return self._within(event.reply_id, Minute(name, self._instructions or "", "system"))
            case CompletionEnded(usage=usage):
                role = "assistant" if event.purpose == "answer" else event.purpose
                said = Minute(name, _text(event.parts), role, model=event.model, cost=event.cost)
                counted = said._replace(input_tokens=usage.input_tokens, output_tokens=usage.output_tokens)
                return self._within(event.reply_id, counted)
            case ToolCallEnded():
                return self._within(event.reply_id, Minute(name, _text(event.parts), "tool"))
            case ReplyRetracted():
                return self._within(event.reply_id, Minute(name, f"{event.guardrail}: {event.reason}"))
        return None

    def _within(self, reply_id: str, minute: Minute) -> Minute:
        reply = self._replies[reply_id]
        return minute._replace(message_id=reply_id, parent_id=reply.parent_id, person=reply.person)


def _text(parts: tuple[Part, ...]) -> str:
    return "\n".join(map(worded, parts))
