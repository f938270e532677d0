"""Whose turn it is on a path: the model's while a reply is being written, and otherwise the user's."""

from minutebook_events.chat.reply import Reply
from minutebook_events.chat.state import Chat
from minutebook_events.errors import Refusal


def is_paused(reply: Reply) -> bool:
    """Whether the reply can do nothing more until the client sends something."""
    return bool(reply.waiting) and not reply.streaming


def running_replies_on_path(chat: Chat, message_id: str | None) -> list[Reply]:
    """The replies on the path to this message that a next one would not see."""
    replies = (message.reply for message in chat.path(message_id) if message.reply) if chat.active else ()
    return [reply for reply in replies if reply.status == "active" and not is_paused(reply)]


def require_no_running_reply(chat: Chat, message_id: str | None) -> None:
    if running_replies_on_path(chat, message_id):
        raise Refusal("conflict", "A reply is still being written in this chat.")
