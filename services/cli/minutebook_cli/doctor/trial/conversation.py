"""What is asked of each model, and what its answers show."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager

from minutebook_cli.doctor.finding import Finding, fault, ok, warning
from minutebook_cli.doctor.trial.encoding import try_encoding
from minutebook_cli.doctor.trial.routes import Ask, message, straight_to, through_stack
from minutebook_events.chat.state import Message
from minutebook_events.errors import Refusal
from minutebook_events.json_text import json_object_in
from minutebook_events.options import NamedTool, Options, OutputFormat
from minutebook_events.parts import Part, Text, ToolCall, ToolResult, text_of
from minutebook_settings import ConfigError, Settings, UpstreamModel

_PATIENCE = 300
_MOST_TOKENS = 1024
_CITY = {
    "type": "object",
    "properties": {"city": {"type": "string"}},
    "required": ["city"],
    "additionalProperties": False,
}
_WEATHER = {"name": "get_weather", "description": "Gives the weather in a city.", "parameters": _CITY}
_ADVICE = "Read the model server's log, and see the guide on model servers."


class _Disappointed(Exception):
    """The request went through, and the model did not do as it was asked."""


async def try_models(settings: Settings, *, is_running: bool) -> list[Finding]:
    """One model at a time, since a server may have room to load only one."""
    findings = []
    for name, model in settings.models.items():
        if model.task != "chat" and (is_running or isinstance(model, UpstreamModel)):
            findings.append(await try_encoding(name, settings, is_running=is_running))
        elif is_running:
            findings += await _try(f"try {name}", through_stack(name, settings))
        elif isinstance(model, UpstreamModel):
            findings += await _try(f"try {name}", straight_to(name, model))
        else:
            advice = "Run `minutebook up`, and then this again."
            findings.append(warning(f"try {name}", "A local model is tried only on a running stack.", advice))
    return findings


async def _try(check: str, route: AbstractAsyncContextManager[Ask]) -> list[Finding]:
    try:
        async with route as ask:
            if (first := await _step(check, "A plain reply", _reply, ask)).status == "fault":
                return [first]
            tools = await _step(check, "A tool call", _tool_round_trip, ask)
            return [first, tools, await _step(check, "Structured output", _schema, ask)]
    except ConfigError as error:
        return [fault(check, str(error), "Correct that, and run this again.")]


async def _step(check: str, what: str, step: Callable[[Ask], Awaitable[str]], ask: Ask) -> Finding:
    try:
        return ok(check, await step(ask))
    except _Disappointed as how:
        return warning(check, str(how), "The server took the request. A larger model may do better.")
    except Refusal as refusal:
        return fault(check, f"{what} failed. {refusal}", _ADVICE)
    except TimeoutError:
        return fault(check, f"{what} took over {_PATIENCE} s.", _ADVICE)


async def _reply(ask: Ask) -> str:
    if not (text := text_of(await _parts(ask, [_user("Say hello in one short sentence.")], Options())).strip()):
        raise _Disappointed(f"It wrote no text within {_MOST_TOKENS:,} tokens.")
    return f"It replies: {text[:60]!r}."


async def _tool_round_trip(ask: Ask) -> str:
    question, options = _user("What is the weather in Paris? Use the tool."), Options(tools=(_WEATHER,))
    parts = await _parts(ask, [question], options)
    if not (is_willing := bool(_calls(parts))):
        parts = await _parts(ask, [question], Options(tools=(_WEATHER,), tool_choice=NamedTool(name="get_weather")))
    if not (calls := _calls(parts)):
        raise _Disappointed("It makes no tool call, even when one is required.")
    if "city" not in (json_object_in(calls[0].arguments) or {}):
        raise _Disappointed(f"It calls a tool with the wrong arguments: {calls[0].arguments[:60]!r}.")
    results = [ToolResult(call_id=call.id, content=(Text(text="Sunny, 23 degrees."),)) for call in calls]
    history = [question, message("assistant", *parts), message("tool", *results)]
    if not text_of(await _parts(ask, history, options)).strip():
        raise _Disappointed("It calls a tool, but gives no answer after the result.")
    if not is_willing:
        raise _Disappointed("It calls a tool and answers after the result, but only when the call is required.")
    return "It calls a tool, and answers after the result."


async def _schema(ask: Ask) -> str:
    options = Options(output_format=OutputFormat(json_schema=_CITY, strict=True))
    text = text_of(await _parts(ask, [_user("Name the capital of France, in JSON.")], options))
    if not isinstance((json_object_in(text) or {}).get("city"), str):
        raise _Disappointed(f"Its answer does not fit the schema that it was given: {text[:60]!r}.")
    return "Its answer fits a JSON schema."


async def _parts(ask: Ask, messages: Sequence[Message], options: Options) -> Sequence[Part]:
    async with asyncio.timeout(_PATIENCE):
        answer = await ask(messages, options.model_copy(update={"max_tokens": _MOST_TOKENS}))
    if answer.answered_by:
        raise Refusal("upstream_error", f"Its fallback, {answer.answered_by}, answered in its place.")
    return answer.parts


def _user(text: str) -> Message:
    return message("user", Text(text=text))


def _calls(parts: Sequence[Part]) -> list[ToolCall]:
    return [part for part in parts if isinstance(part, ToolCall)]
