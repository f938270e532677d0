"""What a search can find in a chat: the text that it shows now, and all else that was ever said in it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from minutebook_events.base import Event
from minutebook_events.chat.events import (
    ChatAnnotated,
    ChatCreated,
    CompletionEnded,
    CompletionRequested,
    MessageAdded,
    ReplyStarted,
)
from minutebook_events.chat.evolve import changed_messages
from minutebook_events.chat.message_edits import MessageEdited, MessageRewritten
from minutebook_events.chat.metadata import ChatTagged, ChatTitled
from minutebook_events.chat.omissions import remaining_parts
from minutebook_events.chat.request_metadata import metadata_in
from minutebook_events.chat.state import Chat, Message
from minutebook_events.chat.step_events import (
    ActionRequested,
    FollowUpsSuggested,
    InputGiven,
    ReplyRetracted,
    ToolCallEnded,
)
from minutebook_events.json_text import parse_json
from minutebook_events.opaque import readable_fields
from minutebook_events.parts import File, Image, OpaqueBlock, Part, Text, ToolCall, ToolResult
from minutebook_events.search_text import LOOSE_TEXT

WHOLE_CHAT = ""
"""In place of a message's id, for the title and whatever else belongs to no one message."""
BESIDE_A_MESSAGE = "#"
"""Before a message's id, for the names of its files."""

_NOT_WORDS = {"type", "id", "icon", "file_id", "entity_id", "opaque"}


class SearchableText(NamedTuple):
    message_id: str
    text: str
    auditors_only: bool = False


def shown_text(message: Message | None) -> str:
    """What its reader sees as its text: not reasoning, tool results or hidden context."""
    parts = remaining_parts(message).values() if message else ()
    return "\n".join(part.text for part in parts if isinstance(part, Text) and part.text)


def file_names(message: Message | None) -> str:
    parts = remaining_parts(message).values() if message else ()
    return "\n".join(part.name for part in parts if isinstance(part, Image | File) and part.name)


def held_texts(message: Message | None) -> list[str]:
    """What a message holds and does not show. They are indexed with it, so that they are stored once.

    A reply that runs tools has none, since it is written again at each step, and all of it would be indexed again.
    """
    if message is None or (message.reply and message.reply.calls):
        return []
    shown = shown_text(message)
    pieces = _shown_pieces(message)
    return [text for text in dict.fromkeys(_texts_of(message.parts)) if text not in pieces and text not in shown]


def unshown_texts(before: Chat | None, events: Sequence[Event], after: Chat) -> Iterator[SearchableText]:
    """What one entry says that the chat does not then show or hold, and what it stops showing or holding."""
    texts = [each for event in events for each in _texts_in_event(event)]
    if before:
        changed = {WHOLE_CHAT, *(id for event in events for id in changed_messages(event))}
        for id in changed:
            texts += (
                SearchableText(id, text) for text in (_shown_at(before, id), *held_texts(before.messages.get(id)))
            )
    texts = [each for each in texts if each.text]
    shown = {id: _shown_at(after, id) for id in {each.message_id for each in texts}}
    held = {id: {*held_texts(after.messages.get(id)), *_shown_pieces(after.messages.get(id))} for id in shown}
    return (
        each for each in texts if each.text not in held[each.message_id] and each.text not in shown[each.message_id]
    )


def _shown_pieces(message: Message | None) -> set[str]:
    """Searching the shown text for each of these would be quadratic in the inputs of an embeddings call."""
    return {part.text for part in remaining_parts(message).values() if isinstance(part, Text)} if message else set()


def _shown_at(chat: Chat, message_id: str) -> str:
    return (chat.title or "") if message_id == WHOLE_CHAT else shown_text(chat.messages.get(message_id))


def _texts_in_event(event: Event) -> Iterator[SearchableText]:
    match event:
        case CompletionRequested(purpose="aside"):
            yield SearchableText(event.reply_id, event.question or "", auditors_only=True)
        case CompletionEnded(purpose="aside"):
            yield from (SearchableText(event.reply_id, text, auditors_only=True) for text in _texts_of(event.parts))
        case ReplyRetracted():
            yield SearchableText(event.reply_id, f"{event.guardrail}: {event.reason}", auditors_only=True)
        case MessageAdded():
            yield from (SearchableText(event.message_id, text) for text in (event.name or "", *_texts_of(event.parts)))
        case MessageRewritten():
            yield from (SearchableText(event.message_id, text) for text in _texts_of(event.parts))
        case MessageEdited():
            yield SearchableText(event.message_id, event.text)
        case CompletionEnded() | ToolCallEnded():
            yield from (SearchableText(event.reply_id, text) for text in _texts_of(event.parts))
        case _:
            yield from (SearchableText(WHOLE_CHAT, text) for text in _chat_level_texts(event))


def _chat_level_texts(event: Event) -> Iterable[str]:
    """Returns the texts that belong to the whole chat. Instructions count, so those sent every turn are kept once."""
    match event:
        case ChatCreated():
            return (event.title or "", *_loose_lines(event), *_metadata_lines(event))
        case ChatAnnotated():
            return (*_loose_lines(event), *_metadata_lines(event))
        case ChatTitled():
            return (event.title or "",)
        case ChatTagged():
            return event.tags
        case CompletionRequested():
            return (event.options.instructions or "",)
        case ActionRequested():
            return (event.options.instructions or "", _words_in(event.action.payload))
        case InputGiven():
            return (_words_in(list(event.answers.values())),)
        case FollowUpsSuggested():
            return event.follow_ups
        case ReplyStarted():
            return (event.session or "", *_metadata_lines(event), *_resent_in_other_words(event))
    return ()


def _resent_in_other_words(event: ReplyStarted) -> Iterable[str]:
    if event.recipe:
        return (event.recipe.new_words(),)
    turns = event.thread.reworded.values() if event.thread else ()
    return (text for turn in turns for each in turn for text in _texts_of(each.parts))


def _metadata_lines(event: ChatCreated | ChatAnnotated | ReplyStarted) -> list[str]:
    """A text for each field, so that one which every request repeats is kept once."""
    return [f"{name}={_words_in(value)}" for name, value in metadata_in(event.extras).items()]


def _loose_lines(event: ChatCreated | ChatAnnotated) -> list[str]:
    """Splits the loose text into lines, since each save of a growing text repeats all of it."""
    loose = event.extras.get(LOOSE_TEXT)
    return loose.splitlines() if isinstance(loose, str) else []


def _texts_of(parts: Iterable[Part]) -> Iterator[str]:
    for part in parts:
        match part:
            case Text():
                yield part.text
            case ToolCall():
                yield f"{part.name} {_unescaped(part.arguments)}"
            case ToolResult():
                yield from map(_unescaped, _texts_of(part.content))
            case OpaqueBlock():
                yield _words_in(readable_fields(part.opaque))
            case Image() | File():
                yield part.name or ""
                yield part.url if part.url.startswith(("http:", "https:")) else ""
            case _:
                yield _words_in(list(part.model_dump(exclude=_NOT_WORDS, exclude_defaults=True).values()))


def _unescaped(text: str) -> str:
    """Decodes JSON, so that a word spelt with escapes can still be found."""
    if "\\" in text:
        with suppress(ValueError):
            return _words_in(parse_json(text))
    return text


def _words_in(value: Any) -> str:
    if isinstance(value, dict):
        return "\n".join(f"{key}: {_words_in(item)}" for key, item in value.items())
    if isinstance(value, list | tuple):
        return "\n".join(map(_words_in, value))
    return "" if value is None else str(value)
