"""Tasks for the local engine, and what comes of them."""

from contextlib import aclosing
from datetime import UTC, datetime
from itertools import chain

from minutebook_events.chat.state import Message
from minutebook_events.completion_run import CompletionRun, merge_progress
from minutebook_events.options import Options
from minutebook_events.parts import Text, text_of
from minutebook_worker.engines.base import CompletionTask

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DAY = datetime(2031, 5, 4, tzinfo=UTC)


def message(role, *parts, at=DAY):
    parts = tuple(Text(text=part) if isinstance(part, str) else part for part in parts)
    return Message(id="m", parent_id=None, role=role, parts=parts, created_at=at)


def task(prompt, so_far=(), **options):
    messages = [message("user", prompt)] if isinstance(prompt, str) else prompt
    return CompletionTask("completion", "ada", messages, Options(**options), 7, CompletionRun(so_far))


async def batches_of(engine, prompt, so_far=(), **options):
    async with aclosing(engine.generate(task(prompt, so_far, **options))) as batches:
        return [batch async for batch in batches]


async def run(engine, prompt, so_far=(), **options):
    return CompletionRun([*so_far, *chain.from_iterable(await batches_of(engine, prompt, so_far, **options))])


async def run_with_takeover(engine, prompt, after, **options):
    """The first worker stores `after` batches and vanishes."""
    stored = []
    async with aclosing(engine.generate(task(prompt, **options))) as batches:
        for _ in range(after):
            batch = await anext(batches)
            if CompletionRun(batch).closed:
                break
            stored += batch
    return await run(engine, prompt, merge_progress(stored), **options)


def text(run):
    return text_of(run.parts)
