"""Changes to messages that are already in a chat. The record keeps what they were."""

from dataclasses import dataclass
from hashlib import sha256
from typing import Any, ClassVar, Literal, TypeAlias

from minutebook_events.base import Clear, Event, JsonObject
from minutebook_events.chat.state import Chat, DeletedMessage, Message
from minutebook_events.errors import Refusal
from minutebook_events.json_values import changed_keys
from minutebook_events.parts import Part, Role, Text, text_of

Feedback: TypeAlias = Literal["positive", "negative"]

_DELETIONS_REMEMBERED = 200


class MessageEdited(Event):
    """A message's text was replaced or appended to. Its other parts stay."""

    message_id: Clear[str]
    text: str
    append: bool = False


class MessageRewritten(Event):
    """All the parts of a message that is not a reply were replaced."""

    version: ClassVar[int] = 2

    message_id: Clear[str]
    role: Clear[Role]
    parts: tuple[Part, ...]


class MessageMoved(Event):
    """A message was given another parent."""

    message_id: Clear[str]
    parent_id: Clear[str | None] = None


class MessageSettled(Event):
    """A message no longer depends on the reply that it was `pending_on`, because that reply was deleted."""

    message_id: Clear[str]


class MessageDeleted(Event):
    """A message was removed from the chat. Earlier events have moved or deleted its children."""

    message_id: Clear[str]


class MessageAnnotated(Event):
    """These keys of a message's `extras` were replaced, and the `dropped` ones were removed."""

    message_id: Clear[str]
    extras: JsonObject
    dropped: tuple[str, ...] = ()


class MessageRated(Event):
    """The user gave feedback on a message, or withdrew it."""

    message_id: Clear[str]
    feedback: Feedback | None = None


class HeadMoved(Event):
    """The user switched to another branch of the chat."""

    head: Clear[str | None] = None


_Change: TypeAlias = MessageEdited | MessageRewritten | MessageMoved | MessageSettled | MessageAnnotated | MessageRated
EditingEvent: TypeAlias = _Change | MessageDeleted | HeadMoved


@dataclass(frozen=True)
class EditMessage:
    message_id: str
    text: str
    append: bool = False


@dataclass(frozen=True)
class AnnotateMessage:
    message_id: str
    extras: JsonObject
    dropped: tuple[str, ...] = ()


@dataclass(frozen=True)
class AppendToExtras:
    """Adds an item to the list under this key of the message's extras."""

    message_id: str
    key: str
    item: Any


@dataclass(frozen=True)
class RateMessage:
    message_id: str
    feedback: Feedback | None


@dataclass(frozen=True)
class MoveHead:
    message_id: str


@dataclass(frozen=True)
class DeleteMessage:
    """Deletes a message. Any messages below the deleted ones are moved to this one's parent."""

    message_id: str
    with_children: bool = False


EditingCommand: TypeAlias = EditMessage | AnnotateMessage | AppendToExtras | RateMessage | MoveHead | DeleteMessage


def decide(command: EditingCommand, chat: Chat) -> list[Event]:
    message = chat.message(command.message_id)
    match command:
        case EditMessage() if message.reply and message.reply.status == "active":
            raise Refusal("conflict", "This reply is still being written.")
        case EditMessage() if command.text != ("" if command.append else text_of(message.parts)):
            return [MessageEdited(**vars(command))]
        case AnnotateMessage():
            return _annotate(command, message)
        case AppendToExtras():
            items = held if isinstance(held := message.extras.get(command.key), list) else []
            return [MessageAnnotated(message_id=message.id, extras={command.key: [*items, command.item]})]
        case RateMessage() if command.feedback != message.feedback:
            return [MessageRated(**vars(command))]
        case MoveHead() if message.id != chat.head:
            return [HeadMoved(head=message.id)]
        case DeleteMessage():
            return _delete(message, chat, with_children=command.with_children)
    return []


def changed_messages(event: EditingEvent) -> tuple[str, ...]:
    """Every message that `apply` reads."""
    return () if isinstance(event, HeadMoved) else (event.message_id,)


def apply(chat: dict[str, Any], event: EditingEvent) -> None:
    if isinstance(event, HeadMoved):
        chat["head"] = event.head
        return
    if not isinstance(event, MessageAnnotated | MessageRated):
        chat["edited_in"] = chat["revision"]
    if isinstance(event, MessageDeleted):
        message = chat["messages"].pop(event.message_id)
        if message.reply and message.reply.retraction:
            chat["deleted_retractions"] += (message.id,)
        trace = DeletedMessage(
            parent_id=message.parent_id, digest=None if message.reply else digest(text_of(message.parts))
        )
        chat["deleted_messages"] = dict(
            [*chat["deleted_messages"].items(), (message.id, trace)][-_DELETIONS_REMEMBERED:]
        )
    else:
        message = chat["messages"][event.message_id]
        chat["messages"][message.id] = message.model_copy(update=_changes(message, event))


def digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:16]


def _annotate(command: AnnotateMessage, message: Message) -> list[Event]:
    held = message.extras
    extras = changed_keys(held, command.extras)
    dropped = tuple(key for key in command.dropped if key in held)
    return [MessageAnnotated(message_id=message.id, extras=extras, dropped=dropped)] if extras or dropped else []


def _delete(message: Message, chat: Chat, *, with_children: bool) -> list[Event]:
    children = [each.id for each in chat.messages.values() if with_children and each.parent_id == message.id]
    to_delete = dict.fromkeys((*children, message.id))
    if any(reply_id in to_delete or chat.messages[reply_id].parent_id in to_delete for reply_id in chat.active):
        raise Refusal("conflict", "A reply that this would delete, or leave without its question, is still running.")
    kept = [each for each in chat.messages.values() if each.id not in to_delete]
    moved = [each.id for each in kept if each.parent_id in to_delete]
    events: list[Event] = [MessageMoved(message_id=id, parent_id=message.parent_id) for id in moved]
    events += [MessageSettled(message_id=each.id) for each in kept if each.pending_on in to_delete]
    if chat.head in to_delete:
        events.append(HeadMoved(head=_newest_leaf(kept, moved[-1] if moved else message.parent_id)))
    return [*events, *(MessageDeleted(message_id=id) for id in to_delete)]


def _newest_leaf(messages: list[Message], top: str | None) -> str | None:
    newest_child = {message.parent_id: message.id for message in messages}
    while top in newest_child:
        top = newest_child[top]
    return top


def _changes(message: Message, event: _Change) -> dict[str, Any]:
    match event:
        case MessageEdited():
            # Calls and omissions point at parts by index, so every part keeps its place.
            text = text_of(message.parts) + event.text if event.append else event.text
            texts = [index for index, part in enumerate(message.parts) if isinstance(part, Text)]
            parts = [Text(text="") if isinstance(part, Text) else part for part in message.parts]
            last = texts[-1] if texts else len(parts)
            return {"parts": (*parts[:last], Text(text=text), *parts[last + 1 :]), "edited": True}
        case MessageRewritten():
            return {"role": event.role, "parts": event.parts, "omissions": (), "edited": True}
        case MessageMoved():
            return {"parent_id": event.parent_id}
        case MessageSettled():
            return {"pending_on": None}
        case MessageAnnotated():
            return {
                "extras": {key: held for key, held in message.extras.items() if key not in event.dropped} | event.extras
            }
        case MessageRated():
            return {"feedback": event.feedback}
