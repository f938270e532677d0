"""Fits a prompt that is too long, for callers that asked for that, by dropping its oldest turns."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace

from minutebook_events.errors import Refusal
from minutebook_events.outcome import Cut
from minutebook_events.progress import CompletionAccepted, Progress, PromptRead, RequestFailed
from minutebook_events.truncation import possible_starts, truncated
from minutebook_worker.engines.base import CompletionEngine, CompletionTask


async def generate_truncated(
    engine: CompletionEngine, task: CompletionTask, context_length: int | None
) -> AsyncGenerator[Sequence[Progress]]:
    """Generates from a truncated prompt.

    It counts tokens if the context's size is known, and also cuts more whenever the model refuses the prompt as too
    long.
    """
    choices, begun = possible_starts(task.messages), False
    level, lifts_max_tokens = 0, False
    if context_length:
        level = await _first_that_fits(engine, task, choices, context_length)
        left = context_length - await _length_from(engine, task, choices[level])
        lifts_max_tokens = (task.options.max_tokens or 0) > left  # With no limit, the model gets what is left.
    while True:
        cut = Cut(start=choices[level], lifts_max_tokens=lifts_max_tokens)
        messages, options = truncated(task.messages, task.options, cut)
        try:
            async with aclosing(engine.generate(replace(task, messages=messages, options=options))) as batches:
                async for batch in batches:
                    begun |= not all(isinstance(event, CompletionAccepted | RequestFailed) for event in batch)
                    yield [
                        _noted(event, cut) if isinstance(event, PromptRead | RequestFailed) else event
                        for event in batch
                    ]
            return
        except Refusal as refusal:
            if refusal.problem.code != "context_length_exceeded" or begun or level == len(choices) - 1:
                raise
        level += max((len(choices) - level) // 4, 1)


async def _first_that_fits(
    engine: CompletionEngine, task: CompletionTask, choices: Sequence[int], context_length: int
) -> int:
    room = context_length - min(task.options.max_tokens or context_length, context_length // 8)
    low, high = 0, len(choices) - 1
    while low < high:
        middle = (low + high) // 2
        if await _length_from(engine, task, choices[middle]) <= room:
            high = middle
        else:
            low = middle + 1
    return low


async def _length_from(engine: CompletionEngine, task: CompletionTask, start: int) -> int:
    return await engine.count_tokens(*truncated(task.messages, task.options, Cut(start=start)))


def _noted(read: PromptRead | RequestFailed, cut: Cut) -> Progress:
    return read.model_copy(update={"provenance": read.provenance.model_copy(update={"cut": cut})})
