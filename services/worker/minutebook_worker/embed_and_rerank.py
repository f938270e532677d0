"""Runs an embeddings or rerank call on any engine, from wherever an earlier worker left it."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace
from datetime import UTC, datetime

from minutebook_events.chat.encoding_inputs import EncodingInputs
from minutebook_events.completion_run import CompletionRun
from minutebook_events.embed_and_rerank import EncodingResult, InputsEncoded
from minutebook_events.errors import Refusal
from minutebook_events.outcome import Usage
from minutebook_events.progress import CompletionClosed, Progress, PromptRead, TextDelta
from minutebook_worker.engines.base import CompletionEngine, CompletionTask


async def encode_all(engine: CompletionEngine, task: CompletionTask) -> AsyncGenerator[Sequence[Progress]]:
    """An engine may stop short of the last input, as when its server limits a batch. It is then asked again."""
    events, count = list(task.so_far.events), len(EncodingInputs.of_messages(task.messages).texts)
    notes = list[Progress]()
    while (result := EncodingResult(CompletionRun(events).all(InputsEncoded))).count < count:
        async with aclosing(engine.generate(replace(task, so_far=CompletionRun(tuple(events))))) as batches:
            async for batch in batches:
                for event in batch:
                    if isinstance(event, TextDelta):
                        notes.append(event)  # Text comes last, because a run that has some cannot be taken over.
                    elif not isinstance(event, CompletionClosed):
                        events.append(_without_usage(event) if isinstance(event, PromptRead) else event)
                        yield events[-1:]
        if EncodingResult(CompletionRun(events).all(InputsEncoded)).count == result.count:
            raise Refusal("invalid_request", "This model's worker runs it as a chat model.", param="model")
    closed = CompletionClosed(at=datetime.now(UTC), reason="stop", usage=result.usage)
    yield [TextDelta(text=result.summary()), *notes, closed]


def _without_usage(read: PromptRead) -> PromptRead:
    """Each piece of the results counts its own tokens."""
    return read.model_copy(update={"usage": Usage()})
