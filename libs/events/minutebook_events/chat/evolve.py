"""How events change a chat. Serving, recovery, the views and replay all share this fold."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from minutebook_events.base import Event
from minutebook_events.chat.events import (
    CancelRequested,
    ChatAnnotated,
    ChatCreated,
    ChatHidden,
    CompletionEnded,
    CompletionRequested,
    MessageAdded,
    MessageRemoved,
    ReplyEnded,
    ReplyEvent,
    ReplyHidden,
    ReplyStarted,
)
from minutebook_events.chat.state import Chat, Completion, Message, Outcome, Removal, Reply


def evolve(chat: Chat | None, events: Iterable[Event], at: datetime) -> Chat | None:
    """The chat after one entry. It reads only the messages that the events name, so the rest may be left out."""
    fields: dict[str, Any] = {**dict(chat), "messages": dict(chat.messages)} if chat else {}
    for event in events:
        if isinstance(event, ChatCreated):
            fields = dict(Chat(id=event.chat_id, created_at=at, updated_at=at, **dict(event)))
        if fields:  # Otherwise its key is gone, and the chat never began.
            fields["revision"] += 1
            fields["updated_at"] = at
            _apply(fields, event, at)
    return Chat.model_construct(**fields) if fields else None


def changed_message(event: Event) -> str | None:
    """The id of the existing message that this event changes, if any."""
    if isinstance(event, MessageRemoved):
        return event.message_id
    return event.reply_id if isinstance(event, ReplyEvent) else None


def _apply(chat: dict[str, Any], event: Event, at: datetime) -> None:
    """Changes `evolve`'s own copy, so that an entry of many events copies the messages once."""
    messages: dict[str, Message] = chat["messages"]
    if isinstance(event, ChatAnnotated):
        chat["extras"] = chat["extras"] | event.extras
    elif isinstance(event, ChatHidden):
        chat["hidden"] = True
    elif isinstance(event, MessageAdded | ReplyStarted):
        message = _new_message(event, at)
        messages[message.id], chat["head"] = message, message.id
        chat["active"] += (message.id,) if message.reply else ()
    elif isinstance(event, MessageRemoved):
        removals = (
            *messages[event.message_id].removals,
            Removal(part_index=event.part_index, revision=chat["revision"]),
        )
        messages[event.message_id] = messages[event.message_id].model_copy(update={"removals": removals})
    elif isinstance(event, ReplyEvent):
        messages[event.reply_id] = _changed_reply(messages[event.reply_id], event, chat["revision"])
        if isinstance(event, ReplyEnded):
            chat["active"] = tuple(reply_id for reply_id in chat["active"] if reply_id != event.reply_id)


def _new_message(event: MessageAdded | ReplyStarted, at: datetime) -> Message:
    if isinstance(event, MessageAdded):
        return Message(id=event.message_id, created_at=at, **dict(event))
    return Message(id=event.reply_id, role="assistant", created_at=at, reply=Reply(**dict(event)), **dict(event))


def _changed_reply(message: Message, event: ReplyEvent, revision: int) -> Message:
    assert message.reply is not None
    reply = message.reply.model_copy(update=_reply_changes(message.reply, event, revision, len(message.parts)))
    parts = message.parts + event.parts if isinstance(event, CompletionEnded) else message.parts
    return message.model_copy(update={"reply": reply, "parts": parts})


def _reply_changes(reply: Reply, event: ReplyEvent, revision: int, parts: int) -> dict[str, Any]:
    match event:
        case CompletionRequested():
            completion = Completion(id=event.completion_id, revision=revision, first_part=parts, **dict(event))
            return {"completions": (*reply.completions, completion)}
        case CompletionEnded():
            ended = reply.completions[-1].model_copy(update={"outcome": Outcome(**dict(event))})
            return {"completions": (*reply.completions[:-1], ended)}
        case CancelRequested():
            return {"cancel_requested": True}
        case ReplyEnded():
            return {"status": event.status, "ended_in": revision}
        case ReplyHidden():
            return {"hidden": True}
