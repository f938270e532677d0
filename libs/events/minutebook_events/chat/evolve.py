"""How events change a chat. Serving, recovery, the views and replay all share this fold."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from minutebook_events.base import Event
from minutebook_events.chat.events import (
    CancelRequested,
    ChatCreated,
    CompletionEnded,
    CompletionRequested,
    MessageAdded,
    ReplyEnded,
    ReplyEvent,
    ReplyStarted,
)
from minutebook_events.chat.state import Chat, Completion, Message, Outcome, Reply


def evolve(chat: Chat | None, events: Iterable[Event], at: datetime) -> Chat | None:
    """The chat after one entry. It reads only the messages that the events name, so the rest may be left out."""
    fields: dict[str, Any] = {**dict(chat), "messages": dict(chat.messages)} if chat else {}
    for event in events:
        if isinstance(event, ChatCreated):
            fields = dict(Chat(id=event.chat_id, created_at=at, updated_at=at, **event.model_dump(exclude={"chat_id"})))
        elif not fields:
            continue  # Its key is gone, so the chat never began.
        elif isinstance(event, MessageAdded | ReplyStarted):
            message = _new_message(event, at)
            fields["messages"][message.id] = message
            fields["head"] = message.id
            fields["active"] += (message.id,) if message.reply else ()
        elif isinstance(event, ReplyEvent):
            fields["messages"][event.reply_id] = _changed_reply(fields["messages"][event.reply_id], event)
            if isinstance(event, ReplyEnded):
                fields["active"] = tuple(reply_id for reply_id in fields["active"] if reply_id != event.reply_id)
    if not fields:
        return None
    fields["updated_at"] = at
    return Chat.model_construct(**fields)


def changed_message(event: Event) -> str | None:
    """The id of the existing message that this event changes, if any."""
    return event.reply_id if isinstance(event, ReplyEvent) else None


def _new_message(event: MessageAdded | ReplyStarted, at: datetime) -> Message:
    if isinstance(event, ReplyStarted):
        reply = Reply(model=event.model, fingerprint=event.fingerprint)
        return Message(id=event.reply_id, parent_id=event.parent_id, role="assistant", created_at=at, reply=reply)
    return Message(
        id=event.message_id,
        parent_id=event.parent_id,
        role=event.role,
        parts=event.parts,
        name=event.name,
        created_at=at,
    )


def _changed_reply(message: Message, event: ReplyEvent) -> Message:
    assert message.reply is not None
    reply = message.reply.model_copy(update=_reply_changes(message.reply, event))
    parts = message.parts + event.parts if isinstance(event, CompletionEnded) else message.parts
    return message.model_copy(update={"reply": reply, "parts": parts})


def _reply_changes(reply: Reply, event: ReplyEvent) -> dict[str, Any]:
    match event:
        case CompletionRequested():
            return {"completions": (*reply.completions, Completion(id=event.completion_id, **dict(event)))}
        case CompletionEnded():
            ended = reply.completions[-1].model_copy(update={"outcome": Outcome(**dict(event))})
            return {"completions": (*reply.completions[:-1], ended)}
        case CancelRequested():
            return {"cancel_requested": True}
        case ReplyEnded():
            return {"status": event.status}
