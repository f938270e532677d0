"""A reply that called tools, as a model is to read it: each round's calls, their results in order, then what else."""

from collections.abc import Iterator

from minutebook_events.chat.reply import Call
from minutebook_events.chat.state import Message
from minutebook_events.parts import Part, ToolResult


def in_rounds(message: Message, kept: set[int]) -> Iterator[Message]:
    """Only the parts whose indexes are `kept`. A call that was never answered is left out altogether."""
    assert message.reply is not None
    calls = message.reply.calls
    by_tools = {index for call in calls for index in range(*call.added_parts)}
    answered = [call for call in calls if call.action or (call.part_index in kept and _result(message, call) in kept)]
    unanswered = {call.part_index for call in calls} - {call.part_index for call in answered}
    starts = sorted({0, *(completion.first_part for completion in message.reply.completions)})
    for start, end in zip(starts, [*starts[1:], len(message.parts)], strict=True):
        said = [index for index in range(start, end) if index not in by_tools and index not in unanswered]
        ended = [call for call in answered if start <= call.added_parts[0] < end]
        results = [index for call in ended if (index := _result(message, call)) is not None]
        shown = [index for call in ended for index in range(*call.added_parts) if index not in results]
        for role, indexes in (("assistant", said), ("tool", results), ("user", shown)):
            parts: tuple[Part, ...] = tuple(message.parts[index] for index in indexes if index in kept)
            if parts:
                yield message.model_copy(update={"role": role, "parts": parts})


def _result(message: Message, call: Call) -> int | None:
    indexes = range(len(message.parts))[slice(*call.added_parts)]
    return next((index for index in indexes if isinstance(message.parts[index], ToolResult)), None)
