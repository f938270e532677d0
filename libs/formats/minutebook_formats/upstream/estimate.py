"""The length of a prompt whose tokenizer is out of reach."""

import json
from collections.abc import Sequence

from minutebook_events.chat.state import Message
from minutebook_events.options import Options
from minutebook_events.outcome import estimate_tokens
from minutebook_events.parts import File, Image, ToolResult, length_of

_TOKENS_PER_ATTACHMENT = 1000


def estimate_prompt(messages: Sequence[Message], options: Options) -> int:
    parts = [part for message in messages for part in message.parts]
    parts += [inner for part in parts if isinstance(part, ToolResult) for inner in part.content]
    characters = sum(map(length_of, parts)) + (len(json.dumps(options.offered_tools)) if options.offered_tools else 0)
    attachments = sum(isinstance(part, Image | File) for part in parts)
    return estimate_tokens(characters) + 4 * len(messages) + _TOKENS_PER_ATTACHMENT * attachments
