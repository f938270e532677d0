"""Refuses, with a clear message, whatever the local engine cannot do."""

from collections.abc import Iterable, Iterator

from minutebook_events.base import JsonObject
from minutebook_events.chat.state import Message
from minutebook_events.errors import Refusal
from minutebook_events.foreign_options import foreign_options
from minutebook_events.parts import File, Image, Part, ToolResult
from minutebook_formats.prompt.verbosity import LENGTHS


def refuse_unsupported_fields(extra_body: JsonObject) -> None:
    for field, value in foreign_options(extra_body).items():
        if not (field == "verbosity" and str(value) in LENGTHS):
            raise Refusal("invalid_request", f"This model does not support `{field}`.", param=field)


def refuse_attachments(messages: Iterable[Message]) -> None:
    for part in (part for message in messages for part in contents_of(message)):
        if isinstance(part, Image | File):
            raise Refusal("invalid_request", f"This model reads text only, not {part.type}s.", param="messages")


def contents_of(message: Message) -> Iterator[Part]:
    """Returns a message's parts, with each tool result replaced by its own parts."""
    for part in message.parts:
        yield from part.content if isinstance(part, ToolResult) else (part,)
