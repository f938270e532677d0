"""What is left of a message that its owner has deleted, whole or in part."""

from minutebook_events.chat.state import Message
from minutebook_events.parts import Part


def is_gone(message: Message) -> bool:
    return any(removal.part_index is None for removal in message.removals) or bool(
        message.reply and message.reply.hidden
    )


def remaining_parts(message: Message) -> dict[int, Part]:
    """By their index."""
    removed = {removal.part_index for removal in message.removals}
    return {} if is_gone(message) else {index: part for index, part in enumerate(message.parts) if index not in removed}
