"""Titles, tags and follow-ups: the completions that follow a reply, what they ask, and what is made of the answers."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from minutebook_events.agenda import Chore
from minutebook_events.base import Event, JsonObject
from minutebook_events.chat import metadata
from minutebook_events.chat.events import CompletionRequested, Purpose
from minutebook_events.chat.reply import Reply
from minutebook_events.chat.state import Chat, Message
from minutebook_events.chat.step_events import FollowUpsSuggested
from minutebook_events.json_text import json_object_in
from minutebook_events.options import Options, OutputFormat
from minutebook_events.parts import text_of

_MESSAGES_SHOWN, _CHARACTERS_SHOWN = 6, 800
_LONGEST_TITLE, _LONGEST_FOLLOW_UP, _MOST_ITEMS = 100, 300, 5
_LIST = {"type": "array", "items": {"type": "string"}, "maxItems": _MOST_ITEMS}
_SHAPES: dict[Chore, JsonObject] = {"title": {"type": "string"}, "tags": _LIST, "follow_ups": _LIST}
_INSTRUCTIONS: dict[Chore, str] = {
    "title": 'Give that conversation a title of two to six words. Answer in JSON: {"title": "..."}',
    "tags": 'Give that conversation one to three tags for its topics. Answer in JSON: {"tags": ["..."]}',
    "follow_ups": 'Suggest three follow-up questions for the user to ask. Answer in JSON: {"follow_ups": ["..."]}',
}


def chore_requests(chat: Chat, reply_id: str, reply: Reply) -> Iterator[CompletionRequested]:
    first = reply.completions[0]
    for chore in dict.fromkeys(reply.agenda.chores):
        if chore != "title" or metadata.may_generate_title(chat):
            fields = {"completion_id": f"{first.id}_{chore}", "purpose": chore, "options": chore_options(chore)}
            yield CompletionRequested(reply_id=reply_id, **dict(first) | fields)


def chore_options(chore: Chore) -> Options:
    schema = {"type": "object", "properties": {chore: _SHAPES[chore]}, "required": [chore]}
    shape = OutputFormat(name=chore, json_schema=schema | {"additionalProperties": False})
    return Options(max_tokens=512, thinking=False, output_format=shape, adaptable=True)


def chore_prompt(chore: Chore, history: Sequence[Message]) -> str:
    turns = [(each.role, text_of(each.parts)) for each in history if each.role in ("user", "assistant")]
    lines = [f"{role.capitalize()}: {text[:_CHARACTERS_SHOWN]}" for role, text in turns if text][-_MESSAGES_SHOWN:]
    return "\n".join(("<conversation>", *lines, "</conversation>", "", _INSTRUCTIONS[chore], "Keep to its language."))


def chore_texts(purpose: Purpose, answer: str) -> list[str]:
    """The title, the tags or the follow-ups in a model's answer, as they would be shown."""
    value = _parse_answer(answer).get(purpose)
    if purpose == "title":
        return list(filter(None, [_line(value, _LONGEST_TITLE)]))
    longest = metadata.LONGEST_TAG if purpose == "tags" else _LONGEST_FOLLOW_UP
    return list(filter(None, (_line(each, longest) for each in value)))[:_MOST_ITEMS] if isinstance(value, list) else []


def chore_events(chat: Chat, reply_id: str, purpose: Purpose, answer: str) -> list[Event]:
    if chat.hidden:
        return []
    items = chore_texts(purpose, answer)
    if purpose == "title":
        title = items[0] if items else None if chat.title else opening_words(chat.path(reply_id))
        return metadata.decide(metadata.TitleChat(title, generated=True), chat) if title else []
    if purpose == "tags":
        tags = tuple(filter(metadata.can_be_a_tag, items))[: metadata.MOST_TAGS - len(chat.tags)]
        return metadata.decide(metadata.TagChat(add=tags), chat)
    return [FollowUpsSuggested(reply_id=reply_id, follow_ups=tuple(items))] if items else []


def opening_words(path: Sequence[Message]) -> str:
    """The title of a chat for which no model has written one."""
    return next((_line(text_of(each.parts), _LONGEST_TITLE) for each in path if each.role == "user"), "")


def _parse_answer(text: str) -> JsonObject:
    """Finds the JSON object in an answer, which models often wrap in a code fence or a sentence."""
    found = re.search(r"\{.*\}", text[:8192], re.DOTALL)
    return (json_object_in(found[0]) if found else None) or {}


def _line(value: Any, longest: int) -> str:
    return " ".join(value.split())[:longest].strip() if isinstance(value, str) else ""
