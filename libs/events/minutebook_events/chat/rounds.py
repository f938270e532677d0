"""Orders a reply that called tools for a prompt: each round's calls, then their results, then what the tools showed."""

from collections.abc import Iterable, Iterator

from minutebook_events.chat.reply import ToolStep
from minutebook_events.chat.state import Message
from minutebook_events.parts import Part, Role, ToolCall, ToolResult, has_valid_arguments


def split_into_rounds(message: Message, kept: set[int]) -> Iterator[Message]:
    """Yields the reply as messages, with only the parts whose indexes are `kept`. An unanswered call is left out."""
    reply = message.reply
    assert reply is not None
    calls, by_tools = reply.calls, reply.parts_by_tools
    answered = [call for call in calls if call.action or (call.part_index in kept and _result(message, call) in kept)]
    ours = {
        index
        for index, part in enumerate(message.parts)
        if isinstance(part, ToolCall) and reply.handles_tool(part.name)
    }
    unanswered = ours - {call.part_index for call in answered}
    starts = sorted({0, *(completion.first_part for completion in reply.completions)})
    for start, end in zip(starts, [*starts[1:], len(message.parts)], strict=True):
        written = [index for index in range(start, end) if index not in by_tools and index not in unanswered]
        ended = [call for call in answered if start <= call.added_parts[0] < end]
        results = [index for call in ended if (index := _result(message, call)) is not None]
        shown = [index for call in ended for index in range(*call.added_parts) if index not in results]
        by_role: dict[Role, list[int]] = {"assistant": written, "tool": results, "user": shown}
        for role, indexes in by_role.items():
            if parts := tuple(_with_object_arguments(message.parts[index]) for index in indexes if index in kept):
                yield message.model_copy(update={"role": role, "parts": parts})


def with_results_first(messages: Iterable[Message]) -> list[Message]:
    """Moves the caller's own results, which come in a later message, ahead of what their round's tools showed."""
    ordered: list[Message] = []
    for message in messages:
        is_late = message.role == "tool" and ordered and ordered[-1].role == "user" and ordered[-1].reply
        ordered.insert(-1 if is_late else len(ordered), message)
    return ordered


def _with_object_arguments(part: Part) -> Part:
    """Servers and templates refuse arguments that are not an object. The call's result says what was wrong."""
    return part if has_valid_arguments(part) else part.model_copy(update={"arguments": "{}"})


def _result(message: Message, call: ToolStep) -> int | None:
    indexes = range(len(message.parts))[slice(*call.added_parts)]
    return next((index for index in indexes if isinstance(message.parts[index], ToolResult)), None)
