"""What a model is shown: the path from the root, as it stood when the completion was requested."""

from collections.abc import Iterator, Sequence

from minutebook_events.chat.state import Chat, Completion, Message
from minutebook_events.options import Options
from minutebook_events.parts import Part, Role, Summary, Text

_SUMMARY_TOKENS = 4096
_SUMMARISE = (
    "Summarise the conversation so far, for an assistant that will carry it on and will see nothing else of it. "
    "Keep the goals, decisions, facts, names, numbers and tool results that still matter, and say what is left to do. "
    "Write only the summary."
)
_SUMMARY_FOLLOWS = "The earlier part of this conversation was replaced by this summary of it:\n\n"


def prompt(chat: Chat, reply_id: str, completion: Completion) -> tuple[list[Message], Options]:
    """The same at every takeover and every replay, whatever has happened to the chat since."""
    reply = chat.messages[reply_id]
    messages = history(chat, reply.parent_id, completion.revision, turn=reply_id)
    if completion.first_part:
        messages.append(reply.model_copy(update={"parts": reply.parts[: completion.first_part]}))
    messages = shown(messages, completion.options)
    if completion.purpose == "answer":
        return messages, completion.options
    ask = _written(reply, "user", _SUMMARISE)
    return [*messages, ask], Options(max_tokens=_SUMMARY_TOKENS, truncate=True)


def history(chat: Chat, message_id: str | None, revision: int, *, turn: str | None = None) -> list[Message]:
    """The path to a message, without what had been removed by then, and without other turns that were not over."""

    def stands(message: Message) -> bool:
        reply_id = message.id if message.reply else message.pending_on
        return reply_id is None or reply_id == turn or has_standing(chat, reply_id, revision)

    kept = (message.as_of(revision) for message in chat.path(message_id) if stands(message))
    return [message for message in kept if message and (message.parts or message.reply is None)]


def has_standing(chat: Chat, reply_id: str, revision: int) -> bool:
    """A reply counts once it has ended. A failed one takes its pending messages, and itself, out again."""
    reply, asked = chat.reply(reply_id), chat.messages[chat.messages[reply_id].parent_id or reply_id]
    withdrawn = reply.status == "failed" and asked.pending_on == reply_id
    return reply.ended_in is not None and reply.ended_in <= revision and not withdrawn


def shown(messages: Sequence[Message], options: Options) -> list[Message]:
    """With this call's instructions first, and the newest summary in place of all that it covers."""
    instructions = [_written(first, "system", options.instructions) for first in messages[:1] if options.instructions]
    for index in reversed(range(len(messages))):
        if any(isinstance(part, Summary) for part in messages[index].parts):
            return [*instructions, *_from_summary(messages[:index], messages[index], messages[index + 1 :])]
    return [*instructions, *messages]


def is_standing_order(message: Message) -> bool:
    """Neither a summary nor a truncation ever drops these."""
    return message.role in ("system", "developer")


def _from_summary(before: Sequence[Message], holder: Message, after: Sequence[Message]) -> Iterator[Message]:
    summary = next(part for part in holder.parts if isinstance(part, Summary))
    rest: tuple[Part, ...] = tuple(part for part in holder.parts if part is not summary)
    following = [holder.model_copy(update={"parts": rest}), *after] if rest else after
    yield from {repr(message.parts): message for message in before if is_standing_order(message)}.values()
    yield _written(holder, "user", _SUMMARY_FOLLOWS + summary.text)
    if not following or following[0].role == "assistant":
        yield from [message for message in before if message.role == "user"][-1:]  # The question that it answers.
    yield from following


def _written(beside: Message, role: Role, text: str) -> Message:
    return Message(id="", role=role, parts=(Text(text=text),), created_at=beside.created_at)
