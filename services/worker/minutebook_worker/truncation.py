"""Fits a prompt that is too long, for callers that asked for that, by dropping its oldest turns."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace

from minutebook_events.chat.prompt import is_standing_order
from minutebook_events.chat.state import Message
from minutebook_events.errors import Refusal
from minutebook_events.progress import CompletionAccepted, Progress
from minutebook_worker.engines.base import Engine, Task


async def generate_truncated(
    engine: Engine, task: Task, context_length: int | None
) -> AsyncGenerator[Sequence[Progress]]:
    """Counts where the context's size is known, and otherwise believes the model when it refuses."""
    cuts, begun = _cuts(task.messages), False
    level = 0
    if context_length:
        level = await _first_that_fits(engine, task, cuts, context_length)
        left = context_length - await engine.count_tokens(_from(task.messages, cuts[level]), task.options)
        if (task.options.max_tokens or 0) > left:  # With no limit, the model gets what the context has left.
            task = replace(task, options=task.options.model_copy(update={"max_tokens": None}))
    while True:
        try:
            async with aclosing(engine.generate(replace(task, messages=_from(task.messages, cuts[level])))) as batches:
                async for batch in batches:
                    begun |= not all(isinstance(event, CompletionAccepted) for event in batch)
                    yield batch
            return
        except Refusal as refusal:
            if refusal.problem.code != "context_length_exceeded" or begun or level == len(cuts) - 1:
                raise
        level += max((len(cuts) - level) // 4, 1)


async def _first_that_fits(engine: Engine, task: Task, cuts: Sequence[int], context_length: int) -> int:
    room = context_length - min(task.options.max_tokens or context_length, context_length // 8)
    low, high = 0, len(cuts) - 1
    while low < high:
        middle = (low + high) // 2
        if await engine.count_tokens(_from(task.messages, cuts[middle]), task.options) <= room:
            high = middle
        else:
            low = middle + 1
    return low


def _cuts(messages: Sequence[Message]) -> list[int]:
    """Where a prompt may begin: at a user's message or, after the last of those, at a round of tool calls."""
    asked = [index for index, message in enumerate(messages) if message.role == "user"]
    rounds = [
        index
        for index in range(asked[-1] + 1 if asked else 1, len(messages))
        if messages[index].role == "assistant" and messages[index - 1].role == "tool"
    ]
    return sorted({0, *asked, *rounds})


def _from(messages: Sequence[Message], cut: int) -> list[Message]:
    last_question = max((index for index, message in enumerate(messages) if message.role == "user"), default=None)
    return [m for index, m in enumerate(messages) if index >= cut or index == last_question or is_standing_order(m)]
