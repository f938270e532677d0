"""Puts into words the parts that no model reads as they are."""

import json
from collections.abc import Iterator, Sequence

from minutebook_events.chat.state import Message
from minutebook_events.parts import Citation, HiddenContext, Part, Text, Widget, Workflow


def in_words(messages: Sequence[Message]) -> list[Message]:
    return [worded for message in messages for worded in _worded(message)]


def _worded(message: Message) -> Iterator[Message]:
    if not any(isinstance(part, Citation | HiddenContext | Widget | Workflow) for part in message.parts):
        yield message
    elif parts := tuple(word for part in message.parts for word in _words(part)):
        yield message.model_copy(update={"parts": parts})


def _words(part: Part) -> Iterator[Part]:
    match part:
        case HiddenContext(content=content):
            text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
            yield Text(text=f"Context that the user has not seen:\n<hidden_context>\n{text}\n</hidden_context>")
        case Widget():
            yield Text(text=f"The user was shown the widget {part.id}: {json.dumps(part.tree, ensure_ascii=False)}")
        case Citation() | Workflow():
            pass
        case _:
            yield part
