from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from minutebook_events.chat.state import Message
from minutebook_events.completion_run import CompletionRun, merge_progress
from minutebook_events.errors import Problem, Refusal
from minutebook_events.opaque import ApiExtras
from minutebook_events.options import NamedTool, Options
from minutebook_events.parts import File, OpaqueBlock, Reasoning, Text, ToolCall, ToolResult
from minutebook_formats.upstream.base import Prompt
from minutebook_formats.upstream.failures import TransientFailure
from minutebook_formats.upstream.responses.api import ResponsesApi
from minutebook_formats.upstream.responses.choice import takes_responses, with_best_api
from minutebook_formats.upstream.responses.items import opaque_of, own_fields, with_text
from minutebook_formats.upstream.target import Target, target_of
from minutebook_settings import UpstreamModel
from tests.providers.responses_stand_in import item_events, message

API, OPENAI = ResponsesApi(), "https://api.openai.com/v1"
TARGET = Target(provider="openai", api="responses", model="gpt-5")
SEALED = Reasoning(text="", opaque=opaque_of({"item": {"type": "reasoning", "id": "rs_1", "encrypted_content": "x"}}))


def said(role, *parts):
    return Message(id="msg", role=role, parts=parts, created_at=datetime(2026, 1, 1, tzinfo=UTC))


def prompt(*messages, **options):
    return Prompt(messages or [said("user", Text(text="Hi."))], Options(**options))


def body(*messages, target=TARGET, **options):
    return API.request(target, prompt(*messages, **options)).body


def extras(*tools, **fields):
    return ApiExtras(api="responses", fields=fields, tools=tools)


def read(*chunks):
    reader = API.reader(TARGET, prompt())
    events = [event for chunk in chunks for event in reader.feed(chunk)]
    return CompletionRun(merge_progress(events)).parts, reader.finish()[1], reader


@given(st.lists(st.lists(st.text(min_size=1, max_size=8), min_size=1, max_size=3), max_size=4))
def test_streamed_or_whole_each_item_is_one_part_from_which_it_can_be_written_again(texts):
    summaries = [[{"type": "summary_text", "text": text} for text in each] for each in texts[::2]]
    output = [{"type": "reasoning", "id": "rs_1", "summary": summary} for summary in summaries]
    output += [message(*each) for each in texts[1::2]]
    response = {"status": "completed", "output": output}
    events = [event for index, item in enumerate(output) for event in item_events(index, item)]

    parts, _, _ = read(*events, {"type": "response.completed", "response": response})

    assert parts == read(response)[0]
    assert [with_text(own_fields(part.opaque), part.text) for part in parts] == output


@pytest.mark.parametrize(
    ("response", "reason"),
    [
        ({"status": "incomplete", "incomplete_details": {"reason": "content_filter"}}, "content_filter"),
        ({"status": "incomplete", "incomplete_details": {"reason": "something_new"}}, "length"),
        ({"status": "completed", "output": [message({"type": "refusal", "refusal": "No."})]}, "refusal"),
    ],
)
def test_only_a_finished_answer_is_a_stop(response, reason):
    assert read({"output": []} | response)[1] == reason


@pytest.mark.parametrize(
    ("chunk", "code", "may_pass"),
    [
        ({"type": "response.failed", "response": {"error": {"code": "server_error"}}}, "upstream_error", True),
        ({"type": "response.failed", "response": {"error": {"code": "invalid_prompt"}}}, "invalid_request", False),
        ({"type": "error", "code": "rate_limit_exceeded", "message": "Slow."}, "rate_limit_exceeded", True),
        ({"type": "error", "error": {"code": "insufficient_quota"}}, "upstream_refused", False),
        ({"type": "error", "error": {"code": "context_length_exceeded"}}, "context_length_exceeded", False),
        ({"status": "cancelled", "output": []}, "upstream_error", True),
        ({"type": "response.created", "response": {}}, "upstream_error", True),
    ],
)
def test_a_failure_is_sorted_by_its_code(chunk, code, may_pass):
    with pytest.raises(Refusal) as raised:
        read(chunk)

    assert (raised.value.problem.code, isinstance(raised.value, TransientFailure)) == (code, may_pass)


@pytest.mark.parametrize(
    "asked",
    [
        extras({"type": "file_search", "vector_store_ids": ["vs_1"]}),
        extras({"type": "code_interpreter", "container": "cntr_1"}),
        extras({"type": "code_interpreter", "container": {"type": "auto", "file_ids": ["file-1"]}}),
        extras({"type": "shell", "environment": {"type": "container_auto", "skills": [{"skill_id": "skill_1"}]}}),
        extras({"type": "image_generation", "input_image_mask": {"file_id": "file-1"}}),
        extras(previous_response_id="resp_1"),
        extras(conversation="conv_1"),
        extras(prompt={"id": "pmpt_1"}),
        extras(prompt_cache_options={"comparison_response_id": "resp_1"}),
        {"item": {"type": "item_reference", "id": "msg_1"}},
        {"item": {"id": "msg_1"}},
        {"item": {"type": "computer_call_output", "output": {"file_id": "file-1"}}},
        {"piece": {"type": "input_file", "file_id": "file-1"}},
    ],
)
def test_nothing_that_the_operator_has_stored_can_be_named(asked):
    with pytest.raises(Refusal, match="operator's account"):
        body(api_extras=asked) if isinstance(asked, ApiExtras) else body(
            said("user", OpaqueBlock(opaque=opaque_of(asked)))
        )


def test_what_is_passed_on_in_the_wrong_shape_is_the_clients_mistake():
    with pytest.raises(Refusal, match="not in the shape"):
        body(api_extras=extras({"type": "namespace", "name": "crm", "tools": 5}))


def test_a_clients_own_schema_may_have_a_file_id():
    tool = {"name": "open", "parameters": {"type": "object", "properties": {"file_id": {"type": "string"}}}}

    assert body(tools=[tool])["tools"] == [{"type": "function", "strict": False} | tool]


def test_only_the_operator_has_anything_kept_at_the_vendor_and_wins_over_the_client():
    asked = extras(store=True, service_tier="priority", api_key="x", base_url="y")
    keeping = TARGET.model_copy(update={"extra_body": {"store": True, "service_tier": "flex"}})

    usual, kept = body(api_extras=asked), body(api_extras=asked, target=keeping)

    assert usual.keys() == {"model", "input", "stream", "include", "store", "service_tier"}
    assert [(each["store"], each["service_tier"]) for each in (usual, kept)] == [(False, "priority"), (True, "flex")]


def test_a_history_that_the_vendor_would_refuse_is_mended():
    call = ToolCall(id="c" * 80, name="f", arguments="{}")
    pdf = File(url="data:application/pdf;base64,AA==")
    orphan = ToolResult(call_id="gone", content=(Text(text="Late."),))

    items = body(said("assistant", call, SEALED), said("tool", orphan), said("user", pdf))["input"]

    assert [item["type"] for item in items] == ["function_call", "function_call_output", "message", "message"]
    assert items[0]["call_id"] == items[1]["call_id"] != call.id
    assert items[3]["content"][0]["filename"] == "file.pdf"


@pytest.mark.parametrize("options", [{"stop": ["x"]}, {"seed": 0}, {"logit_bias": {1: 1}}, {"top_k": 4}])
def test_what_the_api_lacks_is_refused_by_name(options):
    with pytest.raises(Refusal, match=next(iter(options))):
        body(**options)


def test_our_own_questions_fit_a_model_that_must_reason():
    sent = body(adaptable=True, temperature=0, thinking=False, max_tokens=512)

    assert ("temperature" in sent, sent["reasoning"]) == (False, {"effort": "minimal"})
    assert sent["max_output_tokens"] > 4096


def test_a_deployment_that_does_not_reason_is_asked_again_without_encrypted_reasoning():
    target = Target(provider="azure", api="responses", model="team-model")
    problem = Problem(code="invalid_request", message="Encrypted content is not supported with it.", param="include")

    field = API.refused_field(target, prompt(), body(target=target), problem)

    assert "include" not in body(target=target.model_copy(update={"refused": (field.name,)}))


def test_reasoning_that_the_vendor_cannot_decrypt_is_left_out_at_the_next_try():
    turn = said("assistant", SEALED, Text(text="Yes."))
    problem = Problem(code="invalid_request", message="The encrypted content for item rs_1 could not be verified.")

    field = API.refused_field(TARGET, prompt(turn), first := body(turn), problem)

    assert body(turn, target=TARGET.model_copy(update={"refused": (field.name,)}))["input"] == first["input"][1:] != []


@pytest.mark.parametrize(
    ("name", "settings", "options", "api"),
    [
        ("gpt-5", {}, {}, "chat"),
        ("gpt-5", {}, {"api_extras": extras()}, "responses"),
        ("gpt-5", {}, {"api_extras": extras(), "seed": 1}, "chat"),
        ("gpt-5", {"api": "chat"}, {"api_extras": extras()}, "chat"),
        ("gpt-5", {"extra_body": {"logit_bias": {}}}, {"api_extras": extras()}, "chat"),
        ("gpt-5", {"upstream": "https://a.openai.azure.com/openai/deployments/d"}, {"api_extras": extras()}, "chat"),
        ("gpt-5", {"upstream": "https://a.openai.azure.com/openai/v1"}, {"api_extras": extras()}, "responses"),
        ("gpt-5", {"upstream": "http://127.0.0.1:1/v1"}, {"api_extras": extras()}, "chat"),
        ("gpt-4o-search-preview", {}, {"api_extras": extras()}, "chat"),
        ("gpt-5.1-codex", {}, {}, "responses"),
        ("gpt-5.4", {}, {"tools": [{"name": "f"}]}, "responses"),
    ],
)
def test_the_api_is_the_one_that_loses_least(name, settings, options, api):
    model, options = UpstreamModel(**{"upstream": OPENAI} | settings), Options(**options)

    assert with_best_api(model, target_of(name, model), (), options).api == api
    assert not options.api_extras or takes_responses(name, model, lambda: options) == (api == "responses")


def test_a_chosen_or_allowed_tool_is_named_as_the_kind_that_was_declared():
    declared = extras({"type": "function", "name": "find"}, {"type": "custom", "name": "edit"}, {"type": "local_shell"})
    references = {
        "find": {"type": "function", "name": "find"},
        "edit": {"type": "custom", "name": "edit"},
        "local_shell": {"type": "local_shell"},
    }
    tools = [{"name": name} for name in references]

    def choice(**options):
        return body(tools=tools, **options)["tool_choice"]

    assert choice(tool_choice=NamedTool(name="edit")) == {"type": "function", "name": "edit"}
    assert {name: choice(tool_choice=NamedTool(name=name), api_extras=declared) for name in references} == references
    assert choice(tool_choice="required", allowed_tools=("find", "edit"), api_extras=declared) == {
        "type": "allowed_tools",
        "mode": "required",
        "tools": [references["find"], references["edit"]],
    }
