"""Recognising a server that people run themselves, and making up for what it would drop."""

import asyncio
import json
from contextlib import AsyncExitStack

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from minutebook_cli.doctor.trial.conversation import try_models
from minutebook_cli.doctor.trial.routes import message
from minutebook_cli.models import with_models
from minutebook_cli.servers.ports import free_port
from minutebook_events.completion_run import CompletionRun
from minutebook_events.errors import Refusal
from minutebook_events.options import NamedTool, Options, OutputFormat
from minutebook_events.parts import Image, Text, ToolCall, ToolResult, text_of
from minutebook_formats.upstream.model_list import listed_models
from minutebook_settings import Settings, UpstreamModel
from minutebook_worker.engines.base import CompletionTask
from minutebook_worker.engines.upstream import UpstreamEngine
from minutebook_worker.engines.upstream.ndjson import NdjsonReader
from tests.providers import chat_vendors
from tests.providers.chat_stand_in import BREAK_OFF
from tests.providers.doors import PNG_URL, WEATHER
from tests.providers.own_servers import LlamaCpp, LmStudio, Ollama, Recognised, answering
from tests.providers.stand_in import GREETING, KEY
from tests.support.deployment import ADMIN_KEY

TOOLS = ({"name": "clock"}, {"name": "weather", "parameters": WEATHER})
LONG = "word " * 16_000


class Listing(Recognised, chat_vendors.Vllm):
    listing = None

    def routes(self):
        return [*super().routes(), web.get("/v1/models", answering(lambda: self.listing))]


def server_like(kind, **traits):
    server = kind(None, "m:latest")
    vars(server).update(traits)
    return server


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("VENDOR_KEY", KEY)


@pytest.fixture
async def serve():
    """Returns the server, and an engine that has been given its address."""
    async with AsyncExitStack() as stack:

        async def serve(kind, settings=None, **traits):
            server = stack.enter_context(server_like(kind, **traits))
            engine = UpstreamEngine("m", UpstreamModel(**server.settings | (settings or {})))
            await engine.start()
            stack.push_async_callback(engine.stop)
            return server, engine

        yield serve


async def ask(engine, *said, **options):
    messages = [message("user", Text(text=each)) if isinstance(each, str) else each for each in said]
    task = CompletionTask("c", "ada", messages, Options(**options), 0, CompletionRun())
    return CompletionRun([event async for batch in engine.generate(task) for event in batch])


@pytest.mark.parametrize(
    ("kind", "card", "provider", "length"),
    [
        (Listing, {"owned_by": "vllm", "max_model_len": 40_960}, "vllm", 40_960),
        (Listing, {"owned_by": "sglang", "max_model_len": 8192}, "sglang", 8192),
        (Listing, {"owned_by": "acme", "context_window": 1000}, "generic", 1000),
        (Listing, {"owned_by": ["vllm"], "context_length": "long"}, "generic", None),
        (LlamaCpp, {}, "llama.cpp", 32_768),
        (LmStudio, {}, "lmstudio", 32_768),
        (Ollama, {}, "ollama", 131_072),
    ],
)
async def test_a_server_is_recognised_from_what_it_says(serve, kind, card, provider, length):
    _, engine = await serve(kind, **{"listing": {"data": [{"id": "m:latest", **card}]}} if card else {})

    run = await ask(engine, "Hello.")

    assert (run.prompt.provenance.provider, engine.context_length, text_of(run.parts)) == (provider, length, GREETING)


async def test_a_server_that_was_down_at_the_start_is_recognised_before_it_is_sent_a_prompt():
    server = server_like(Ollama, port=(port := free_port()))
    server.url = f"http://127.0.0.1:{port}/v1"
    engine = UpstreamEngine("m", UpstreamModel(**server.settings))
    assert (await engine.start()).context_length is None

    with server:
        run = await ask(engine, "Hello.")
        await engine.stop()

    assert (run.prompt.provenance.provider, engine.context_length) == ("ollama", 131_072)


async def test_ollama_is_reloaded_only_when_a_prompt_needs_more_context(serve):
    ollama, engine = await serve(Ollama, abilities=("completion",))

    for prompt in ("Hello.", "Hello again.", LONG, "A title, please.", LONG):
        assert text_of((await ask(engine, prompt)).parts) == GREETING

    assert (ollama.loads, len(ollama.requests)) == ([8192, 32_768], 5)


async def test_a_prompt_with_more_tokens_than_was_guessed_gets_more_context_up_to_the_models_limit(serve):
    ollama, engine = await serve(Ollama, abilities=("completion",), characters_per_token=1)

    assert text_of((await ask(engine, LONG)).parts) == GREETING
    with pytest.raises(Refusal) as refused:
        await ask(engine, LONG * 2)

    assert (ollama.loads, refused.value.problem.code) == ([32_768, 65_536, 131_072], "context_length_exceeded")


@pytest.mark.parametrize(
    ("kind", "settings", "traits"),
    [
        (LmStudio, {}, {"loaded_context": 4096}),
        (Ollama, {"api": "chat"}, {}),
        (Ollama, {}, {"version": "0.9.0", "limit": 8192}),
    ],
)
async def test_a_prompt_that_the_server_would_cut_is_refused_unsent(serve, kind, settings, traits):
    server, engine = await serve(kind, settings, **traits)

    with pytest.raises(Refusal) as refused:
        await ask(engine, LONG)

    assert (refused.value.problem.code, server.requests) == ("context_length_exceeded", [])


@pytest.mark.parametrize(
    ("kind", "traits"),
    [(LlamaCpp, {}), (Ollama, {}), (Ollama, {"closes_last_message": True, "abilities": ("completion",)})],
)
async def test_a_broken_reply_goes_on_with_no_setting(serve, kind, traits):
    server, engine = await serve(kind, **traits)
    await ask(engine, "Load the model.")

    run = await ask(engine, BREAK_OFF)

    assert (text_of(run.parts), len(server.requests), server.complaints) == (GREETING, 3, [])


async def test_ollama_goes_on_from_a_clients_last_message_before_its_model_has_ever_been_loaded(serve):
    _, engine = await serve(Ollama)

    run = await ask(engine, "Hello.", message("assistant", Text(text=GREETING[:5])), continue_last=True)

    assert text_of(run.parts) == GREETING[5:]


@pytest.mark.parametrize(
    ("traits", "effort", "think"),
    [
        ({}, None, None),
        ({}, "none", False),
        ({}, "high", True),
        ({"family": "gptoss"}, "xhigh", "high"),
        ({"family": "gptoss"}, "none", "low"),
        ({"abilities": ("completion",)}, "high", None),
    ],
)
async def test_an_effort_is_sent_as_the_ollama_model_takes_it(serve, traits, effort, think):
    ollama, engine = await serve(Ollama, **traits)

    await ask(engine, "Hello.", reasoning_effort=effort)

    assert ollama.requests[0].get("think") == think


async def test_ollama_is_held_to_a_named_tool_and_is_sent_no_references(serve):
    ollama, engine = await serve(Ollama)
    nested = {"properties": {"at": {"$ref": "#/$defs/Place"}}, "$defs": {"Place": WEATHER}}

    named = await ask(engine, "Hello.", tools=TOOLS, tool_choice=NamedTool(name="weather"))
    free = await ask(engine, "Hello.", tools=({"name": "go", "parameters": nested},), parallel_tool_calls=False)

    assert [(call.name, json.loads(call.arguments)) for call in named.parts] == [("weather", {"city": "Oslo"})]
    assert (named.closed.reason, len(free.parts)) == ("tool_calls", 1)
    assert ollama.requests[1]["tools"][0]["function"]["parameters"] == {"properties": {"at": WEATHER}}


async def test_tools_that_a_template_would_drop_are_written_into_the_prompt_and_read_from_the_text(serve):
    deltas = [{"content": "<tool_"}, {"content": 'call>{"name": "clock", "arguments": {}}</tool_call>'}]
    server, engine = await serve(LlamaCpp, template_has_tools=False, deltas=lambda _: deltas)
    call = message("assistant", ToolCall(id="a", name="weather", arguments='{"city": "Oslo"}'))
    result = message("tool", ToolResult(call_id="a", content=(Text(text="Sunny."),)))

    run = await ask(engine, "Hello.", call, result, tools=TOOLS)

    assert ([part.name for part in run.parts], run.closed.reason) == (["clock"], "tool_calls")
    system, _, called, answered = server.requests[0]["messages"]
    assert '"clock"' in system["content"] and "Oslo" in called["content"] and "Sunny." in answered["content"]
    assert (answered["role"], "tool_calls" in called) == ("user", False)


@pytest.mark.parametrize(
    ("part", "options", "named"),
    [
        (Text(text="Hello."), {"logit_bias": {1: 5}}, "logit_bias"),
        (Text(text="Hello."), {"extra_body": {"guided_regex": "a"}}, "guided_regex"),
        (Text(text="Hello."), {"template_arguments": {"style": "terse"}}, "style"),
        (Image(url=PNG_URL), {}, "cannot see images"),
    ],
)
async def test_what_ollama_would_ignore_is_refused_by_name(serve, part, options, named):
    _, engine = await serve(Ollama, abilities=("completion",))

    with pytest.raises(Refusal, match=named):
        await ask(engine, message("user", part), **options)


@pytest.mark.parametrize("api", ["messages", "responses"])
async def test_a_schema_is_refused_in_the_apis_in_which_llama_cpp_ignores_it(serve, api):
    _, engine = await serve(LlamaCpp, {"api": api})

    with pytest.raises(Refusal, match="cannot enforce response_format"):
        await ask(engine, "Hello.", output_format=OutputFormat(json_schema=WEATHER))


def test_up_makes_a_chat_model_the_default_and_serves_a_name_without_its_tag():
    together = [{"id": "a", "type": "embedding"}, {"id": "whisper-1"}, {"id": "b", "type": "chat"}]
    with (
        server_like(Ollama, others=[("vectors:v1", ["embedding"])]) as ollama,
        server_like(Listing, listing=together) as bare,
    ):
        first, second = (with_models(Settings(), upstream=each.url).models for each in (ollama, bare))

    assert (first["vectors:v1"].task, second["a"].task) == ("embed", "embed")
    assert (next(iter(first)), first["m:latest"].aliases, next(iter(second))) == ("m:latest", ("m", "*"), "b")


@pytest.mark.parametrize(
    ("card", "limits"),
    [
        ({"max_input_tokens": 200_000, "max_tokens": 64_000}, (200_000, 64_000)),
        ({"context_window": 131_072, "max_completion_tokens": 32_768}, (131_072, 32_768)),
        ({"context_length": 8192, "top_provider": {"max_completion_tokens": 4096}}, (8192, 4096)),
        ({"max_context_length": 32_768, "max_tokens": 32_768}, (32_768, None)),
        ({"max_input_tokens": 0, "max_tokens": True, "meta": []}, (None, None)),
    ],
)
def test_limits_are_read_from_each_vendors_list(card, limits):
    (model,) = listed_models({"data": [{"id": "m", **card}, None]})

    assert (model.context_length, model.max_output_tokens) == limits


async def test_doctor_tries_a_stopped_stacks_upstreams_directly():
    with server_like(Ollama) as ollama:
        models = {"good": ollama.settings, "keyless": ollama.settings | {"api_key_env": None}}
        findings = await try_models(Settings(models=models), is_running=False)

    found = [(each.check, each.status) for each in findings]
    assert found == [("try good", "ok"), ("try good", "ok"), ("try good", "warning"), ("try keyless", "fault")]
    assert "does not fit the schema" in findings[2].detail and "No key was given" in findings[3].detail


def test_doctor_tries_a_running_stacks_models_through_its_gateway(deployment):
    before = deployment.on_log(lambda log: log.record.size())
    settings = Settings(
        models={"ollama": {"upstream": "http://127.0.0.1:1"}}, port=deployment.gateway.port, admin_key=ADMIN_KEY
    )

    findings = asyncio.run(try_models(settings, is_running=True))

    assert [each.status for each in findings] == ["ok", "ok", "warning"] and GREETING in findings[0].detail
    assert deployment.on_log(lambda log: log.record.size()) > before


@given(st.lists(st.text("a é\n\r\u2028")), st.integers(1, 9))
def test_lines_are_read_however_the_bytes_are_cut(texts, size):
    data, reader = "\n".join(json.dumps(text, ensure_ascii=False) for text in texts).encode(), NdjsonReader()

    lines = [line for start in range(0, len(data), size) for line in reader.feed(data[start : start + size])]

    assert [json.loads(line) for line in (*lines, *reader.finish())] == texts
