"""The two ways to reach a model: through a running stack, which records the call, or straight to its upstream."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TypeAlias

from minutebook_cli.admin_key import find_admin_key
from minutebook_cli.client.api import gateway_url
from minutebook_events.base import JsonObject
from minutebook_events.chat.state import Message
from minutebook_events.completion_run import CompletionRun
from minutebook_events.errors import Refusal
from minutebook_events.json_text import json_object_in
from minutebook_events.json_values import without_nulls
from minutebook_events.options import NamedTool, Options
from minutebook_events.parts import Part, Role, Text, ToolCall
from minutebook_events.progress import Progress
from minutebook_formats.conversation import chat_messages, chat_tools
from minutebook_runtime.http_client import HTTP_ERRORS, async_client
from minutebook_settings import ConfigError, Settings, UpstreamModel
from minutebook_worker.engines.base import CompletionTask
from minutebook_worker.engines.upstream import UpstreamEngine


@dataclass(frozen=True)
class Answer:
    parts: Sequence[Part]
    answered_by: str | None = None
    """Another model, if this one fell back to it."""


Ask: TypeAlias = Callable[[Sequence[Message], Options], Awaitable[Answer]]


def message(role: Role, *parts: Part) -> Message:
    return Message(id="", role=role, parts=parts, created_at=datetime.now(UTC))


@asynccontextmanager
async def straight_to(name: str, model: UpstreamModel) -> AsyncIterator[Ask]:
    engine = UpstreamEngine(name, model.model_copy(update={"retries": min(model.retries, 1)}))

    async def ask(messages: Sequence[Message], options: Options) -> Answer:
        events: list[Progress] = []
        async for batch in engine.generate(CompletionTask("trial", "doctor", messages, options, 0, CompletionRun())):
            events += batch
        return Answer(CompletionRun(events).parts)

    try:
        await engine.start()
        yield ask
    finally:
        await engine.stop()


@asynccontextmanager
async def through_stack(name: str, settings: Settings) -> AsyncIterator[Ask]:
    if not (key := find_admin_key(settings)):
        raise ConfigError(f"There is no admin key in {settings.data}. Set MINUTEBOOK_ADMIN_KEY.")
    url, headers = f"{gateway_url(settings)}/v1/chat/completions", {b"Authorization": f"Bearer {key}".encode()}

    async def ask(messages: Sequence[Message], options: Options) -> Answer:
        try:
            response = await http.post(url, headers=headers, json=_body(name, messages, options))
        except HTTP_ERRORS as error:
            raise Refusal("upstream_error", f"The gateway at {url} cannot be reached: {error}.") from None
        return _answer(json_object_in(response.text) or {}, name, response.status_code)

    async with async_client() as http:
        yield ask


def _body(name: str, messages: Sequence[Message], options: Options) -> JsonObject:
    choice, format = options.tool_choice, options.output_format
    schema = format and {"name": "answer", "strict": format.strict, "schema": format.json_schema}
    return without_nulls(
        model=name,
        messages=chat_messages(messages),
        max_tokens=options.max_tokens,
        tools=chat_tools(options.tools) or None,
        tool_choice={"type": "function", "function": {"name": choice.name}} if isinstance(choice, NamedTool) else None,
        response_format=schema and {"type": "json_schema", "json_schema": schema},
    )


def _answer(body: JsonObject, name: str, status: int) -> Answer:
    match body:
        case {"choices": [{"message": dict(said)}]}:
            calls = [ToolCall(id=call["id"], **call["function"]) for call in said.get("tool_calls") or ()]
            text = [Text(text=said["content"])] if said.get("content") else []
            return Answer([*text, *calls], None if body.get("model") == name else body.get("model"))
        case {"error": {"message": str(reason)}}:
            raise Refusal("upstream_error", reason)
    raise Refusal("upstream_error", f"The gateway answered {status}.")
