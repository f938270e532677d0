"""Asks a worker, which has the template and the tokenizer, about a prompt. No model runs, so nothing is recorded."""

import zlib
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from typing import Protocol

import nats.errors
from nats.aio.msg import Msg

from minutebook_events.base import JsonObject, Value
from minutebook_events.chat.commands import Draft
from minutebook_events.chat.prompt import shown
from minutebook_events.chat.state import Message
from minutebook_events.errors import Problem, Refusal
from minutebook_events.options import Options
from minutebook_events.outcome import Provenance
from minutebook_events.parts import File, Image, Part, ToolResult
from minutebook_log.bus import Bus
from minutebook_log.layout import ROOT, model_token

_TIMEOUT = 30.0


class Written(Value):
    """A prompt as a local model's template wrote it, and the request that its engine gets."""

    provenance: Provenance
    text: str
    request: JsonObject


class PromptWriter(Protocol):
    async def count_tokens(self, messages: Sequence[Message], options: Options) -> int: ...

    async def written(self, messages: Sequence[Message], options: Options, seed: int) -> Written | None: ...


class _Question(Value):
    messages: tuple[Message, ...]
    options: Options
    seed: int | None = None  # With one, the prompt is written out, and not counted.


class _Answer(Value):
    tokens: int = 0
    written: Written | None = None
    problem: Problem | None = None


async def count_tokens(bus: Bus, model: str, drafts: Sequence[Draft], options: Options) -> int:
    messages = tuple(
        Message(
            id="", role=d.role, name=d.name, parts=tuple(map(_without_bytes, d.parts)), created_at=datetime.now(UTC)
        )
        for d in drafts
    )
    return (await _ask(bus, model, _Question(messages=messages, options=options))).tokens


async def written(bus: Bus, model: str, messages: Sequence[Message], options: Options, seed: int) -> Written | None:
    """None unless a worker runs that model on the local engine."""
    with suppress(Refusal):
        return (await _ask(bus, model, _Question(messages=tuple(messages), options=options, seed=seed))).written
    return None


async def _ask(bus: Bus, model: str, question: _Question) -> _Answer:
    packed = zlib.compress(question.model_dump_json().encode(), 1)
    if len(packed) > (limit := bus.client.max_payload):
        raise Refusal("request_too_large", f"A prompt to be counted must compress to under {limit:,} bytes.")
    if (data := await bus.ask(_subject(model), packed, _TIMEOUT)) is None:
        raise Refusal("no_worker", f"No worker answers for the model {model!r}.", retry_after=5)
    answer = _Answer.model_validate_json(zlib.decompress(data))
    if answer.problem:
        raise Refusal.of(answer.problem)
    return answer


@asynccontextmanager
async def answering(bus: Bus, model: str, writer: PromptWriter) -> AsyncIterator[None]:
    async def answer_to(question: _Question) -> _Answer:
        messages, options = question.messages, question.options
        try:
            if question.seed is not None:
                return _Answer(written=await writer.written(messages, options, question.seed))
            return _Answer(tokens=await writer.count_tokens(shown(messages, options), options))
        except Refusal as refusal:
            return _Answer(problem=refusal.problem)

    async def on_question(message: Msg) -> None:
        answer = await answer_to(_Question.model_validate_json(zlib.decompress(message.data)))
        packed = zlib.compress(answer.model_dump_json().encode(), 1)
        await bus.tell(message.reply, packed if len(packed) <= bus.client.max_payload else zlib.compress(b"{}"))

    subscription = await bus.client.subscribe(_subject(model), queue="workers", cb=on_question)
    try:
        yield
    finally:
        with suppress(nats.errors.Error):
            await subscription.unsubscribe()


def _without_bytes(part: Part) -> Part:
    if isinstance(part, ToolResult):
        return part.model_copy(update={"content": tuple(map(_without_bytes, part.content))})
    return part.model_copy(update={"url": ""}) if isinstance(part, Image | File) else part


def _subject(model: str) -> str:
    return f"{ROOT}.count.{model_token(model)}"
