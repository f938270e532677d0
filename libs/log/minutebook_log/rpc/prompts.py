"""Asks a worker, which has the template and the tokenizer, about a prompt. No model runs, so nothing is recorded."""

import zlib
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from typing import Protocol

from minutebook_events.base import JsonObject, Value
from minutebook_events.chat.commands import MessageDraft
from minutebook_events.chat.prompt import with_instructions_and_summary
from minutebook_events.chat.state import Message
from minutebook_events.errors import Problem, Refusal
from minutebook_events.options import Options
from minutebook_events.outcome import Provenance
from minutebook_events.parts import File, Image, Part, ToolResult
from minutebook_log.nats.bus import Bus
from minutebook_log.nats.layout import ROOT, model_token

_TIMEOUT = 30.0


class LocalPrompt(Value):
    """A prompt as a local model's template wrote it, and the request that its engine gets."""

    provenance: Provenance
    text: str
    request: JsonObject


class PromptService(Protocol):
    async def count_tokens(self, messages: Sequence[Message], options: Options) -> int: ...

    async def local_prompt(self, messages: Sequence[Message], options: Options, seed: int) -> LocalPrompt | None: ...


class _PromptRequest(Value):
    messages: tuple[Message, ...]
    options: Options
    seed: int | None = None  # With a seed, the prompt is rendered instead of counted.


class _PromptResponse(Value):
    tokens: int = 0
    written: LocalPrompt | None = None
    problem: Problem | None = None


async def count_tokens(bus: Bus, model: str, drafts: Sequence[MessageDraft], options: Options) -> int:
    messages = tuple(
        Message(
            id="", role=d.role, name=d.name, parts=tuple(map(_without_bytes, d.parts)), created_at=datetime.now(UTC)
        )
        for d in drafts
    )
    return (await _request(bus, model, _PromptRequest(messages=messages, options=options))).tokens


async def local_prompt(
    bus: Bus, model: str, messages: Sequence[Message], options: Options, seed: int
) -> LocalPrompt | None:
    """Returns the rendered prompt, or None unless a worker runs that model on the local engine."""
    with suppress(Refusal):
        return (
            await _request(bus, model, _PromptRequest(messages=tuple(messages), options=options, seed=seed))
        ).written
    return None


async def _request(bus: Bus, model: str, question: _PromptRequest) -> _PromptResponse:
    packed = zlib.compress(question.model_dump_json().encode(), 1)
    if len(packed) > (limit := bus.largest_request):
        raise Refusal("request_too_large", f"A prompt to be counted must compress to under {limit:,} bytes.")
    if (data := await bus.request(_subject(model), packed, _TIMEOUT)) is None:
        raise Refusal("no_worker", f"No worker answers for the model {model!r}.", retry_after=5)
    answer = _PromptResponse.model_validate_json(zlib.decompress(data))
    if answer.problem:
        raise Refusal.of(answer.problem)
    return answer


@asynccontextmanager
async def serve_prompts(bus: Bus, model: str, writer: PromptService) -> AsyncIterator[None]:
    async def answer_to(question: _PromptRequest) -> _PromptResponse:
        messages, options = question.messages, question.options
        try:
            if question.seed is not None:
                return _PromptResponse(written=await writer.local_prompt(messages, options, question.seed))
            return _PromptResponse(
                tokens=await writer.count_tokens(with_instructions_and_summary(messages, options), options)
            )
        except Refusal as refusal:
            return _PromptResponse(problem=refusal.problem)

    async def on_question(data: bytes) -> bytes:
        answer = await answer_to(_PromptRequest.model_validate_json(zlib.decompress(data)))
        packed = zlib.compress(answer.model_dump_json().encode(), 1)
        return packed if len(packed) <= bus.client.max_payload else zlib.compress(b"{}")

    async with bus.serve(_subject(model), on_question, queue="workers"):
        yield


def _without_bytes(part: Part) -> Part:
    if isinstance(part, ToolResult):
        return part.model_copy(update={"content": tuple(map(_without_bytes, part.content))})
    return part.model_copy(update={"url": ""}) if isinstance(part, Image | File) else part


def _subject(model: str) -> str:
    return f"{ROOT}.count.{model_token(model)}"
