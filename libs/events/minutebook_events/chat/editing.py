"""Changes to messages that are already in a chat. The record keeps what they were."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from minutebook_events.base import Clear, Event, JsonObject
from minutebook_events.chat.state import Chat, Message
from minutebook_events.errors import Refusal
from minutebook_events.parts import Text, text_of


class MessageEdited(Event):
    """This replaces the message's text. Its other parts stay."""

    message_id: Clear[str]
    text: str


class MessageAnnotated(Event):
    """Replaces these keys of the message's extras."""

    message_id: Clear[str]
    extras: JsonObject


class MessageRated(Event):
    message_id: Clear[str]
    feedback: Literal["positive", "negative"]


class HeadMoved(Event):
    """The user turned to another branch."""

    head: Clear[str | None] = None


MessageEvent: TypeAlias = MessageEdited | MessageAnnotated | MessageRated
EditingEvent: TypeAlias = MessageEvent | HeadMoved


@dataclass(frozen=True)
class EditMessage:
    message_id: str
    text: str


@dataclass(frozen=True)
class AnnotateMessage:
    message_id: str
    extras: JsonObject


@dataclass(frozen=True)
class RateMessage:
    message_id: str
    feedback: Literal["positive", "negative"]


@dataclass(frozen=True)
class MoveHead:
    message_id: str


EditingCommand: TypeAlias = EditMessage | AnnotateMessage | RateMessage | MoveHead


def decide(command: EditingCommand, chat: Chat) -> list[Event]:
    message = chat.message(command.message_id)
    match command:
        case EditMessage() if message.reply and message.reply.status == "active":
            raise Refusal("conflict", "This reply is still being written.")
        case EditMessage() if command.text != text_of(message.parts):
            return [MessageEdited(**vars(command))]
        case AnnotateMessage() if message.extras | command.extras != message.extras:
            return [MessageAnnotated(**vars(command))]
        case RateMessage() if command.feedback != message.feedback:
            return [MessageRated(**vars(command))]
        case MoveHead() if message.id != chat.head:
            return [HeadMoved(head=message.id)]
    return []


def changed_messages(event: EditingEvent) -> tuple[str, ...]:
    """Every message that `apply` reads."""
    return (event.message_id,) if isinstance(event, MessageEvent) else ()


def apply(chat: dict[str, Any], event: EditingEvent) -> None:
    if isinstance(event, HeadMoved):
        chat["head"] = event.head
        return
    message = chat["messages"][event.message_id]
    chat["messages"][message.id] = message.model_copy(update=_changes(message, event))
    if isinstance(event, MessageEdited):
        chat["edited_in"] = chat["revision"]


def _changes(message: Message, event: MessageEvent) -> dict[str, Any]:
    match event:
        case MessageEdited():
            # Calls and removals point at parts by index, so every part keeps its place.
            texts = [index for index, part in enumerate(message.parts) if isinstance(part, Text)]
            parts = [Text(text="") if isinstance(part, Text) else part for part in message.parts]
            last = texts[-1] if texts else len(parts)
            return {"parts": (*parts[:last], Text(text=event.text), *parts[last + 1 :])}
        case MessageAnnotated():
            return {"extras": message.extras | event.extras}
        case MessageRated():
            return {"feedback": event.feedback}
