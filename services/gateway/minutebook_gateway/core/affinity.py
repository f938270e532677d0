"""Which worker is likely to have a prompt's beginning in its cache."""

from minutebook_events.chat.state import Chat


def preferred_worker(chat: Chat, reply_id: str) -> str | None:
    """Returns the worker that ran the reply before this one on its path."""
    message = chat.messages[reply_id]
    while message.parent_id:
        message = chat.messages[message.parent_id]
        if message.reply:
            outcome = message.reply.outcome
            return outcome.claims[-1].worker if outcome and outcome.claims else None
    return None
