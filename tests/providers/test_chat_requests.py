"""The body that each provider is sent."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from minutebook_events.chat.chores import chore_options
from minutebook_events.chat.guardrail_question import YES_OR_NO
from minutebook_events.chat.state import Message
from minutebook_events.errors import Refusal
from minutebook_events.opaque import ApiExtras
from minutebook_events.options import NamedTool, Options
from minutebook_events.outcome import Usage
from minutebook_events.parts import Image, Text, ToolCall, ToolResult
from minutebook_formats.upstream.apis import APIS
from minutebook_formats.upstream.base import Prompt
from minutebook_formats.upstream.catalog import price_of
from minutebook_formats.upstream.providers import provider_at
from minutebook_formats.upstream.target import target_of
from minutebook_settings import UpstreamModel
from tests.providers.chat_stand_in import ChatStandIn
from tests.providers.vendors import VENDORS

CHAT_VENDORS = {name: vendor for name, vendor in VENDORS.items() if isinstance(vendor, ChatStandIn)}
TOOLS = ({"name": "a"}, {"name": "b", "parameters": {"type": "object"}})


def said(role, *parts):
    parts = [Text(text=part) if isinstance(part, str) else part for part in parts]
    return Message(id="m", role=role, parts=parts, created_at=datetime(2030, 1, 1, tzinfo=UTC))


def model_at(provider, **settings):
    return UpstreamModel(upstream="http://127.0.0.1:1/v1", provider=provider, api="chat", **settings)


def body_for(provider, model, options, messages=None, **settings):
    target = target_of(model, model_at(provider, **settings))
    return APIS["chat"].request(target, Prompt(messages or [said("user", "Hello.")], options)).body


@pytest.mark.parametrize(
    ("address", "provider"),
    [
        ("https://eu.api.openai.com/v1", "openai"),
        ("https://team.openai.azure.com/openai/deployments/d?api-version=1", "azure"),
        ("https://generativelanguage.googleapis.com/v1beta/openai", "gemini"),
        ("https://API.Groq.com/openai/v1", "groq"),
        ("https://api.x.ai/v1", "xai"),
        ("https://api.openai.com.example.org/v1", None),
        ("https://example.org/api.openai.com", None),
    ],
)
def test_a_provider_is_recognised_by_its_whole_host(address, provider):
    assert provider_at(address) == provider


@pytest.mark.parametrize("name", CHAT_VENDORS)
@pytest.mark.parametrize("options", [YES_OR_NO, chore_options("tags"), Options(tools=TOOLS, max_tokens=1000)])
def test_what_minutebook_asks_by_itself_is_taken_at_the_first_try(name, options):
    vendor = CHAT_VENDORS[name]

    vendor.check(body_for(vendor.provider, vendor.model, options, context_length=200_000))


ids = st.sampled_from(["", "a", "b", "toolu_" + "x" * 50])
turns = st.one_of(
    st.sampled_from(["system", "developer", "user", "assistant"]).map(lambda role: said(role, "words")),
    st.lists(ids, min_size=1, max_size=3).map(
        lambda some: said("assistant", *(ToolCall(id=id, name="a", arguments="{}") for id in some))
    ),
    ids.map(lambda id: said("tool", ToolResult(call_id=id, content=(Text(text="result!"), Image(url="data:,"))))),
)


@given(st.lists(turns, max_size=8), st.sampled_from(["openai-chat", "mistral", "gemini", "deepseek"]))
def test_any_history_is_put_in_an_order_that_is_taken_and_no_result_is_lost(history, name):
    vendor = CHAT_VENDORS[name]

    body = body_for(vendor.provider, vendor.model, Options(), [*history, said("user", "Go on.")])

    vendor.check(body)
    results = sum(message.role == "tool" for message in history)
    assert (str(body).count("result!"), str(body).count("data:,")) == (results, results)


@pytest.mark.parametrize(
    ("provider", "model", "options", "expected"),
    [
        ("mistral", "m", Options(seed=7), {"random_seed": 7, "seed": None}),
        ("openai", "gpt-4o", Options(max_tokens=128_000), {"max_completion_tokens": 16_384, "max_tokens": None}),
        ("openai", "gpt-4o", Options(reasoning_effort="high", top_k=-1), {"reasoning_effort": None, "top_k": None}),
        ("openai", "o3", Options(thinking=False), {"reasoning_effort": "low"}),
        ("openai", "gpt-5.1", Options(template_arguments={"enable_thinking": True}), {"reasoning_effort": "medium"}),
        ("deepseek", "m", Options(reasoning_effort="none"), {"thinking": {"type": "disabled"}}),
        ("openrouter", "m", Options(thinking=False), {"reasoning": {"enabled": False}}),
        ("ollama", "m", YES_OR_NO, {"reasoning_effort": "none", "chat_template_kwargs": None}),
        ("generic", "m", Options(reasoning_effort="low"), {"reasoning_effort": "low", "chat_template_kwargs": None}),
        ("generic", "m", Options(), {"max_tokens": None}),
        ("vllm", "m", Options(), {"max_tokens": 32_768}),
    ],
)
def test_a_field_is_translated(provider, model, options, expected):
    body = body_for(provider, model, options, context_length=128_000)

    assert {name: body.get(name) for name in expected} == expected


@pytest.mark.parametrize(
    ("provider", "options", "name"),
    [
        ("openai", Options(top_k=20), "top_k"),
        ("gemini", Options(seed=1), "seed"),
        ("groq", Options(logprobs=0), "logprobs"),
        ("cerebras", Options(template_arguments={"style": 1}), "chat_template_kwargs"),
        ("mistral", Options(extra_body={"guided_regex": "a"}), "guided_regex"),
    ],
)
def test_a_field_that_changes_the_answer_and_has_no_translation_is_refused_by_name(provider, options, name):
    with pytest.raises(Refusal, match=f"`{name}`"):
        body_for(provider, "m", options)


def test_a_client_cannot_undo_the_operators_retention_nor_send_a_field_that_no_row_names():
    fields = {"store": True, "prompt_cache_key": "k", "api_base": "http://127.0.0.1:2"}
    options = Options(api_extras=ApiExtras(api="chat", fields=fields))

    body = body_for("openai", "gpt-5", options, extra_body={"store": False})

    assert {name: body.get(name) for name in fields} == {"store": False, "prompt_cache_key": "k", "api_base": None}


def test_a_server_that_does_not_enforce_a_named_tool_is_offered_no_other():
    body = body_for("llama.cpp", "m", Options(tools=TOOLS, tool_choice=NamedTool(name="b")))

    assert ([tool["function"]["name"] for tool in body["tools"]], body["tool_choice"]) == (["b"], "required")


def test_under_strict_roles_a_late_system_message_keeps_its_place_and_the_prefix():
    before = [said("system", "S"), said("user", "U"), said("assistant", "A")]
    after = [*before, said("system", "Late"), said("user", "V")]

    first, second = (body_for("vllm", "m", Options(), each, strict_roles=True)["messages"] for each in (before, after))

    assert second == [*first, {"role": "user", "content": "Late\n\nV"}]


def test_list_prices_have_cache_writes_long_prompts_and_service_tiers():
    claude, flex = model_at("anthropic"), Options(api_extras=ApiExtras(api="chat", fields={"service_tier": "flex"}))
    written = Usage(input_tokens=1000, cache_write_tokens=600, hour_cache_write_tokens=100)

    assert price_of("claude-sonnet-4-5", claude).of(written) == pytest.approx((400 * 3 + 500 * 3.75 + 100 * 6) / 1e6)
    assert price_of("claude-sonnet-4-5", claude).of(Usage(input_tokens=300_000)) == pytest.approx(1.8)
    assert price_of("gpt-5", model_at("openai"), flex).output == 5
    assert price_of("gpt-5", model_at("vllm")) is None


def test_a_users_name_goes_in_the_text_where_the_provider_has_no_field_for_it():
    turns = said("user", "Hello."), said("assistant", "Yes?"), said("user", Image(url="data:,"))
    named = [turn.model_copy(update={"name": "ada"}) for turn in turns]

    assert body_for("mistral", "mistral-small-latest", Options(), named)["messages"] == [
        {"role": "user", "content": "ada: Hello."},
        {"role": "assistant", "content": "Yes?"},
        {
            "role": "user",
            "content": [{"type": "text", "text": "ada:"}, {"type": "image_url", "image_url": {"url": "data:,"}}],
        },
    ]
    assert body_for("openai", "gpt-4o", Options(), named[:1])["messages"] == [
        {"role": "user", "name": "ada", "content": "Hello."}
    ]
