import json
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from minutebook_events.chat.state import Message
from minutebook_events.completion_run import CompletionRun
from minutebook_events.errors import Refusal
from minutebook_events.opaque import ApiExtras, Opaque
from minutebook_events.options import Options, OutputFormat
from minutebook_events.parts import File, Image, Reasoning, Text, ToolCall, ToolResult, text_of
from minutebook_formats.upstream.apis import APIS
from minutebook_formats.upstream.base import Prompt
from minutebook_formats.upstream.target import target_of
from minutebook_settings import UpstreamModel
from tests.providers import messages_rules
from tests.providers.doors import PNG
from tests.providers.messages_stand_in import events_of

MESSAGES, HAIKU, OPUS = APIS["messages"], "claude-haiku-4-5", "claude-opus-5-5"


def message(role, *parts):
    return Message(id="m", role=role, parts=parts, created_at=datetime(2026, 1, 1, tzinfo=UTC))


HI = message("user", Text(text="Hi"))


def target(model=HAIKU, upstream="https://api.anthropic.com/v1", **settings):
    return target_of(model, UpstreamModel(upstream=upstream, **settings))


def body(model=HAIKU, messages=(HI,), **options):
    return MESSAGES.request(target(model), Prompt(messages, Options(**options))).body


IDS = st.sampled_from(["a", "b", "functions.f:0", "a_1", ""])
TEXTS = st.builds(Text, text=st.sampled_from(["", " \n", "One", "Two "]))
IMAGES = st.just(Image(url=f"data:image/jpeg;base64,{PNG}"))
CALLS = st.builds(ToolCall, id=IDS, name=st.just("f"), arguments=st.sampled_from(["{}", '{"a', "[]"]))
RESULTS = st.builds(ToolResult, call_id=IDS, content=st.tuples(TEXTS | IMAGES), is_error=st.booleans())
PARTS = {
    "system": TEXTS,
    "developer": TEXTS,
    "user": TEXTS | IMAGES,
    "assistant": TEXTS | CALLS | IMAGES | st.just(Reasoning(text="Unsigned")),
    "tool": RESULTS,
}
HISTORIES = st.lists(
    st.one_of(
        st.lists(parts, max_size=3).map(lambda each, role=role: message(role, *each)) for role, parts in PARTS.items()
    ),
    min_size=1,
    max_size=8,
)


@given(HISTORIES, st.booleans())
def test_any_history_is_put_in_anthropics_shape_and_keeps_its_words(history, thinking):
    sent = body(messages=history, thinking=thinking)

    messages_rules.check(sent, [], is_recent=False, output_limit=64_000)
    parts = [part for each in history for part in each.parts]
    words = text_of(parts) + "".join(text_of(part.content) for part in parts if isinstance(part, ToolResult))
    assert [json.dumps(sent).count(word) for word in ("One", "Two")] == [words.count("One"), words.count("Two")]


def test_a_signature_goes_only_to_the_provider_that_made_it():
    def thought(provider):
        return Reasoning(text=provider, opaque=(Opaque(api="messages", provider=provider, fields={"signature": "s"}),))

    sent = body(messages=[HI, message("assistant", thought("bedrock"), thought("anthropic"), Text(text="Yes")), HI])

    assert sent["messages"][1]["content"][:-1] == [{"type": "thinking", "thinking": "anthropic", "signature": "s"}]


@pytest.mark.parametrize(
    ("model", "effort", "thinking", "sent_effort"),
    [
        (HAIKU, None, None, None),
        (HAIKU, "low", {"type": "enabled", "budget_tokens": 4096}, None),
        ("claude-sonnet-4-20250514", "max", {"type": "enabled", "budget_tokens": 28_672}, None),
        ("us.anthropic.claude-sonnet-4-6", "xhigh", {"type": "adaptive"}, "high"),
        ("claude-opus-4-7", "none", None, None),
        ("claude-opus-5", "none", {"type": "disabled"}, None),
        (OPUS, "none", {"type": "adaptive", "display": "summarized"}, "low"),
        (OPUS, "minimal", {"type": "adaptive", "display": "summarized"}, "low"),
        ("claude-fable-5", None, {"type": "adaptive", "display": "summarized"}, None),
    ],
)
def test_each_generation_is_asked_to_reason_in_its_own_words(model, effort, thinking, sent_effort):
    sent = body(model, reasoning_effort=effort)

    assert (sent.get("thinking"), sent.get("output_config", {}).get("effort")) == (thinking, sent_effort)


@pytest.mark.parametrize(
    ("model", "asked", "sent"),
    [(HAIKU, None, 32_768), (HAIKU, 128_000, 64_000), ("claude-3-haiku-20240307", None, 4096), ("other", None, 8192)],
)
def test_max_tokens_is_always_sent_and_within_the_models_limit(model, asked, sent):
    assert body(model, max_tokens=asked)["max_tokens"] == sent


def test_the_room_left_beside_tools_is_what_recorded_requests_had_so_they_replay_exactly():
    tool = {"name": "find", "description": "Größe", "parameters": {"type": "object", "properties": {}}}

    request = MESSAGES.request(target("other", context_length=4000), Prompt([HI], Options(tools=(tool,))))

    assert request.body["max_tokens"] == 3954


@pytest.mark.parametrize(
    ("model", "options", "named"),
    [
        (HAIKU, {"seed": 0}, "seed"),
        (HAIKU, {"logprobs": 0}, "logprobs"),
        (HAIKU, {"frequency_penalty": 1}, "frequency_penalty"),
        (HAIKU, {"extra_body": {"guided_regex": "a"}}, "guided_regex"),
        (HAIKU, {"thinking": True, "max_tokens": 500}, "max_tokens"),
        (HAIKU, {"api_extras": ApiExtras(api="messages", fields={"fallbacks": [{"model": OPUS}]})}, "fallbacks"),
        (OPUS, {"temperature": 0.5}, "temperature"),
        (HAIKU, {"messages": [message("user", File(url="data:application/zip;base64,UEs=", name="a.zip"))]}, "a.zip"),
    ],
)
def test_what_the_model_cannot_honour_is_refused_by_name(model, options, named):
    with pytest.raises(Refusal, match=named):
        body(model, **options)


def test_defaults_and_our_own_preferences_are_left_out_where_they_would_be_refused():
    defaults = body(OPUS, temperature=1, top_p=1, presence_penalty=0)
    ours = body(OPUS, temperature=0, thinking=False, max_tokens=512, adaptable=True)

    assert not {"temperature", "top_p", "presence_penalty"} & {*defaults, *ours}
    assert ours["max_tokens"] > 4096


def test_a_schema_is_closed_and_its_bounds_are_described():
    schema = {"type": "object", "properties": {"minimum": {"type": "integer", "minimum": 3}}}

    assert body(output_format=OutputFormat(json_schema=schema))["output_config"]["format"]["schema"] == {
        "type": "object",
        "properties": {"minimum": {"type": "integer", "description": '{"minimum": 3}'}},
        "additionalProperties": False,
    }


def test_the_operators_fields_win_over_a_clients_extras():
    extras = ApiExtras(api="messages", fields={"inference_geo": "global", "max_tokens": 0})

    sent = MESSAGES.request(target(extra_body={"inference_geo": "us"}), Prompt([HI], Options(api_extras=extras))).body

    assert (sent["inference_geo"], sent["max_tokens"], sent["stream"]) == ("us", 0, False)


BEDROCK, VERTEX = "https://bedrock-runtime.us-east-1.amazonaws.com", "https://aiplatform.googleapis.com/v1/projects/p"
MANTLE = "https://bedrock-mantle.us-east-1.api.aws"


@pytest.mark.parametrize(
    ("address", "rest"),
    [
        ("https://api.anthropic.com", "/v1/messages"),
        ("https://api.anthropic.com/v1", "/messages"),
        ("https://api.deepseek.com/anthropic", "/v1/messages"),
        (BEDROCK, "/model/a%2Fb:0/invoke-with-response-stream"),
        (f"{BEDROCK}/openai/v1", "/chat/completions"),
        (f"{MANTLE}/anthropic", "/v1/messages"),
        (f"{MANTLE}/v1", "/chat/completions"),
        (f"{VERTEX}/locations/global", "/publishers/anthropic/models/a%2Fb:0:streamRawPredict"),
        (f"{VERTEX}/locations/global/publishers/anthropic", "/models/a%2Fb:0:streamRawPredict"),
        (f"{VERTEX}/locations/global/endpoints/openapi", "/chat/completions"),
    ],
)
def test_the_address_decides_the_api_and_the_path(address, rest):
    api = APIS[(found := target("a/b:0", address)).api]

    assert api.url(address, api.request(found, Prompt([HI], Options())).path) == address + rest


WORDS = st.text(min_size=1, max_size=20).filter(str.strip)
BLOCKS = st.one_of(
    st.fixed_dictionaries({"type": st.just("text"), "text": WORDS}, optional={"citations": st.just([{"a": 1}])}),
    st.fixed_dictionaries({"type": st.just("thinking"), "thinking": st.text(max_size=20), "signature": WORDS}),
    st.fixed_dictionaries({"type": st.just("redacted_thinking"), "data": WORDS}),
    st.fixed_dictionaries({"type": st.just("server_tool_use"), "input": st.dictionaries(WORDS, WORDS, max_size=2)}),
    st.fixed_dictionaries({"type": st.just("compaction"), "content": WORDS}),
)


def read(content, *, streamed=True, **usage):
    answer = {"id": "i", "type": "message", "role": "assistant", "model": HAIKU, "content": content}
    answer |= {"stop_reason": "end_turn", "usage": {"input_tokens": 1, "output_tokens": 2} | usage}
    reader = MESSAGES.reader(target(), Prompt([HI], Options()))
    events = [event for chunk in (events_of(answer) if streamed else [answer]) for event in reader.feed(chunk)]
    return CompletionRun([*events, *reader.finish()[0]]).parts, reader.usage


@given(st.lists(BLOCKS, min_size=1, max_size=6), st.booleans())
def test_any_answer_goes_back_as_it_came(content, streamed):
    parts, _ = read(content, streamed=streamed)

    assert body(messages=[HI, message("assistant", *parts), HI])["messages"][1]["content"] == content


def test_a_compaction_is_counted_beside_the_totals():
    iterations = [
        {"type": "compaction", "input_tokens": 100, "output_tokens": 20},
        {"type": "message", "input_tokens": 1},
    ]

    _, usage = read([], iterations=iterations, cache_read_input_tokens=5)

    assert (usage.input_tokens, usage.cached_tokens, usage.output_tokens) == (106, 5, 22)


@pytest.mark.parametrize(
    ("asked", "sent"),
    [
        ({"type": "enabled", "budget_tokens": 9000}, {"type": "enabled", "budget_tokens": 3999}),
        ({"type": "enabled", "budget_tokens": 4000}, {"type": "enabled", "budget_tokens": 3999}),
        ({"type": "enabled", "budget_tokens": 2000}, {"type": "enabled", "budget_tokens": 2000}),
        ({"type": "disabled"}, {"type": "disabled"}),
    ],
)
def test_a_thinking_budget_stays_below_a_limit_that_the_operator_lowered(asked, sent):
    options = Options(max_tokens=10_000, api_extras=ApiExtras(api="messages", fields={"thinking": asked}))

    written = MESSAGES.request(target(max_output_tokens=4000), Prompt([HI], options)).body

    assert (written["max_tokens"], written["thinking"]) == (4000, sent)
