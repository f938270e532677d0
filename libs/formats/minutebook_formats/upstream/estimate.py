"""The length of a prompt whose tokenizer is out of reach."""

import json
import string
from collections.abc import Sequence

from minutebook_events.chat.state import Message
from minutebook_events.options import Options
from minutebook_events.outcome import estimate_tokens
from minutebook_events.parts import File, Image, Part, Reasoning, Text, ToolCall, length_of, with_contents

_TOKENS_PER_ATTACHMENT = 1000
_WORD_BYTES, _ASCII = (string.ascii_letters + " ").encode(), bytes(range(128))
_TOKENS_PER_TURN, _TOKENS_OF_TEMPLATE = 8, 128


def estimate_prompt(messages: Sequence[Message], options: Options) -> int:
    """A request's `max_tokens` may follow from it. If it changes, earlier requests no longer replay exactly."""
    parts = _all_parts(messages)
    characters = sum(map(length_of, parts)) + (len(json.dumps(tools)) if (tools := options.offered_tools) else 0)
    attachments = _attachments_in(parts)
    return estimate_tokens(characters) + 4 * len(messages) + _TOKENS_PER_ATTACHMENT * attachments


def most_tokens_in(text: str) -> int:
    """Counts a token for each digit and each mark of punctuation."""
    data = text.encode(errors="replace")
    in_words = len(data) - len(data.translate(None, _WORD_BYTES))
    beyond_ascii = len(data.translate(None, _ASCII))
    return in_words // 4 + beyond_ascii // 2 + (len(data) - in_words - beyond_ascii)


def high_estimate(messages: Sequence[Message], options: Options) -> int:
    """For where too low a guess does harm."""
    parts = _all_parts(messages)
    texts = [part.text for part in parts if isinstance(part, Text | Reasoning)]
    texts += [part.name + part.arguments for part in parts if isinstance(part, ToolCall)]
    tokens = most_tokens_in("".join([*texts, *map(json.dumps, options.offered_tools)]))
    attachments = _attachments_in(parts)
    return tokens + _TOKENS_OF_TEMPLATE + _TOKENS_PER_TURN * len(messages) + _TOKENS_PER_ATTACHMENT * attachments


def _all_parts(messages: Sequence[Message]) -> list[Part]:
    return with_contents([part for message in messages for part in message.parts])


def _attachments_in(parts: Sequence[Part]) -> int:
    kinds = list(map(type, parts))
    return kinds.count(Image) + kinds.count(File)
