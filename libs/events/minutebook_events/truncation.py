"""What is left of a prompt that was too long, once its oldest turns are dropped."""

from collections.abc import Sequence

from minutebook_events.chat.prompt import is_instruction
from minutebook_events.chat.state import Message
from minutebook_events.options import Options
from minutebook_events.outcome import Cut


def possible_starts(messages: Sequence[Message]) -> list[int]:
    """Where a prompt may begin: at a user's message or, after the last of those, at a round of tool calls."""
    asked = [index for index, message in enumerate(messages) if message.role == "user"]
    rounds = [
        index
        for index in range(asked[-1] + 1 if asked else 1, len(messages))
        if messages[index].role == "assistant" and messages[index - 1].role == "tool"
    ]
    return sorted({0, *asked, *rounds})


def truncated(messages: Sequence[Message], options: Options, cut: Cut) -> tuple[list[Message], Options]:
    last_question = max((index for index, message in enumerate(messages) if message.role == "user"), default=None)
    kept = [m for index, m in enumerate(messages) if index >= cut.start or index == last_question or is_instruction(m)]
    return kept, options.model_copy(update={"max_tokens": None}) if cut.lifts_max_tokens else options
