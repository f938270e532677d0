"""Asks a worker, which has the tokenizer, how long a prompt would be. No model runs, so nothing is recorded."""

import zlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime

import nats.errors
from nats.aio.msg import Msg

from minutebook_events.base import Value
from minutebook_events.chat.commands import Draft
from minutebook_events.chat.prompt import shown
from minutebook_events.chat.state import Message
from minutebook_events.errors import Problem, Refusal
from minutebook_events.options import Options
from minutebook_events.parts import File, Image, Part, ToolResult
from minutebook_log.bus import Bus
from minutebook_log.layout import ROOT, model_token

_TIMEOUT = 30.0


class _Question(Value):
    messages: tuple[Message, ...]
    options: Options


class _Answer(Value):
    tokens: int = 0
    problem: Problem | None = None


async def count_tokens(bus: Bus, model: str, drafts: Sequence[Draft], options: Options) -> int:
    messages = tuple(
        Message(
            id="", role=d.role, name=d.name, parts=tuple(map(_without_bytes, d.parts)), created_at=datetime.now(UTC)
        )
        for d in drafts
    )
    question = zlib.compress(_Question(messages=messages, options=options).model_dump_json().encode(), 1)
    if len(question) > (limit := bus.client.max_payload):
        raise Refusal("request_too_large", f"A prompt to be counted must compress to under {limit:,} bytes.")
    if (data := await bus.ask(_subject(model), question, _TIMEOUT)) is None:
        raise Refusal("no_worker", f"No worker answers for the model {model!r}.", retry_after=5)
    answer = _Answer.model_validate_json(data)
    if answer.problem:
        raise Refusal.of(answer.problem)
    return answer.tokens


@asynccontextmanager
async def answering(
    bus: Bus, model: str, count: Callable[[Sequence[Message], Options], Awaitable[int]]
) -> AsyncIterator[None]:
    async def on_question(message: Msg) -> None:
        question = _Question.model_validate_json(zlib.decompress(message.data))
        try:
            answer = _Answer(tokens=await count(shown(question.messages, question.options), question.options))
        except Refusal as refusal:
            answer = _Answer(problem=refusal.problem)
        await bus.tell(message.reply, answer.model_dump_json().encode())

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
