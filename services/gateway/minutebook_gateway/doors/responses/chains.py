"""Finds the response that a request continues, and the history which that response saw."""

from minutebook_events.chat.omissions import rests_on_a_deleted_reply
from minutebook_events.chat.prompt import history
from minutebook_events.chat.state import Chat, Message
from minutebook_events.errors import Refusal
from minutebook_gateway.doors.responses.history import is_conversation
from minutebook_gateway.doors.responses.lookup import ResponseLookup


def chain_to(chat: Chat, parent: Message) -> list[Message]:
    messages = history(chat, parent.id, chat.revision)
    if not is_conversation(chat):
        return messages
    # There, another turn may have been running beside the parent, which never saw it.
    seen = history(chat, parent.id, chat.reply(parent.id).completions[0].revision, turn=parent.id)
    seen_ids = {message.id for message in seen}
    return [message for message in messages if message.id in seen_ids]


async def previous_response(lookup: ResponseLookup, id: str, *, even_unstored: bool) -> tuple[Chat, Message]:
    def refused(why: str) -> Refusal:
        return Refusal(
            "previous_response_not_found", f"Previous response {id[:100]!r} {why}.", param="previous_response_id"
        )

    try:
        chat, parent = await lookup.response(id, even_unstored=even_unstored)
    except Refusal as refusal:
        raise refused("not found") if refusal.problem.code == "not_found" else refusal from None
    if chat.hidden or rests_on_a_deleted_reply(chat, parent.id):
        raise refused("cannot be continued: an earlier part of it was deleted")
    if (status := chat.reply(parent.id).status) in ("active", "failed"):
        state = "is still in progress" if status == "active" else "failed"
        raise Refusal("invalid_request", f"Previous response {id!r} {state}.", param="previous_response_id")
    return chat, parent
