"""From the Responses door to a Responses upstream, nothing is lost in either direction."""

from uuid import uuid4

import openai
import pytest

from tests.providers.responses_stand_in import NEW, message, new_id
from tests.providers.stand_in import TOO_LONG
from tests.providers.vendors import VENDORS
from tests.support.api import outcome_of

LARK = {"type": "grammar", "syntax": "lark", "definition": 'start: "patch"'}
FIND = {"type": "function", "name": "find", "parameters": {"type": "object"}, "defer_loading": False}
TOOLS = [
    {"type": "web_search", "filters": {"allowed_domains": ["example.org"]}},
    {"type": "code_interpreter", "container": {"type": "auto"}},
    FIND | {"description": "Finds."},
    {"type": "custom", "name": "edit", "format": LARK},
    {"type": "namespace", "name": "crm", "description": "Our customers.", "tools": [FIND]},
    {"type": "shell", "environment": {"type": "local"}},
    {"type": "apply_patch"},
    {"type": f"{NEW}_tool", "size": 3},
]
FIELDS = {
    "instructions": "Be brief.",
    "tools": TOOLS,
    "tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": [{"type": "apply_patch"}]},
    "include": ["web_search_call.results", "reasoning.encrypted_content"],
    "prompt_cache_key": "thread-1",
    "service_tier": "flex",
    "text": {"verbosity": "low"},
    "reasoning": {"effort": "high", "summary": "detailed", "mode": "pro"},
    "context_management": [{"type": "compaction", "compact_threshold": 1000}],
    "max_tool_calls": 5,
}
CITATION = {"type": "url_citation", "url": "https://example.org", "title": "Example", "start_index": 0, "end_index": 2}
RESULTS = [
    {"type": "function_call_output", "call_id": "call_1", "output": "Found."},
    {"type": "custom_tool_call_output", "call_id": "call_2", "output": "Edited."},
    {
        "type": "shell_call_output",
        "call_id": "call_3",
        "output": [{"stdout": "a", "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}],
        "max_output_length": 9,
    },
    {"type": "apply_patch_call_output", "call_id": "call_4", "status": "completed"},
]


@pytest.fixture
def model():
    return "openai-responses"


@pytest.fixture
def client(api):
    """It does not hold answers to the SDK's types, since the vendor's are newer."""
    return openai.OpenAI(base_url=api.openai.base_url, api_key=api.openai.api_key, max_retries=0)


def question():
    piece = {"type": "input_text", "text": f"Look. {uuid4()}", "prompt_cache_breakpoint": {"mode": "explicit"}}
    return {"type": "message", "role": "user", "content": [piece]}


def every_kind_of_item(vendor):
    def item(kind, prefix, **fields):
        return {"type": kind, "id": new_id(prefix), "status": "completed", **fields}

    cited = {"type": "output_text", "text": "It is so.", "annotations": [CITATION]}
    return [
        vendor.reasoning("First I look.", "Then I act."),
        item("web_search_call", "ws", action={"type": "open_page", "url": "https://example.org"}),
        item("code_interpreter_call", "ci", code="1 + 1", container_id=new_id("cntr"), outputs=None),
        item(f"{NEW}_item", "new", content="anything"),
        message(cited, " And more.", phase="commentary", **{f"{NEW}_field": 1}),
        item("function_call", "fc", call_id="call_1", name="find", namespace="crm", arguments='{"who": "Ada"}'),
        item("custom_tool_call", "ctc", call_id="call_2", name="edit", input="patch", status=None),
        item("shell_call", "sh", call_id="call_3", action={"commands": ["ls"], "timeout_ms": 5}),
        item("apply_patch_call", "apc", call_id="call_4", operation={"type": "delete_file", "path": "a"}),
    ]


def scripted(vendor):
    output = every_kind_of_item(vendor)
    del output[6]["status"]
    vendor.scripted += [{"output": output, "service_tier": "flex", f"{NEW}_field": 2}]
    return output


def without_ids(items):
    return [{"status": "completed"} | item | {"id": None} for item in items]


def test_tools_items_and_fields_go_both_ways_streamed_and_retrieved(client, vendor, model):
    output, asked = scripted(vendor), question()
    extra = {f"{NEW}_field": 1, "api_base": "http://127.0.0.1:9"}

    stream = client.responses.create(model=model, input=[asked], stream=True, extra_body=extra, **FIELDS)
    events = [event.to_dict(warnings=False) for event in stream]

    usual = {"model": "gpt-5", "input": [asked], "store": False, "stream": True, f"{NEW}_field": 1}
    assert vendor.requests[-1] == FIELDS | usual
    response = events[-1]["response"]
    assert without_ids(response["output"]) == without_ids(output)
    assert (response["status"], response["service_tier"], response[f"{NEW}_field"]) == ("completed", "flex", 2)
    assert [event["item"] for event in events if event["type"] == "response.output_item.done"] == response["output"]
    added = [event["item"] for event in events if event["type"] == "response.output_item.added"]
    assert [item["id"] for item in added] == [item["id"] for item in response["output"]]
    assert (added[4]["phase"], added[6]["input"]) == ("commentary", "")
    summaries = ["", ""]
    for event in (event for event in events if event["type"] == "response.reasoning_summary_text.delta"):
        summaries[event["summary_index"]] += event["delta"]
    assert summaries == ["First I look.", "Then I act."]
    assert client.responses.retrieve(response["id"]).to_dict(warnings=False) == response
    replayed = client.responses.retrieve(response["id"], stream=True)
    assert [event.to_dict(warnings=False) for event in replayed] == events


@pytest.mark.parametrize("way", ["previous_response_id", "resent", "resent after another question", "references"])
def test_the_next_turn_gives_the_vendor_its_own_items_back(client, vendor, model, way):
    output, asked = scripted(vendor), question()
    first = client.responses.create(model=model, input=[asked], tools=TOOLS).to_dict(warnings=False)
    asked = question() if "another" in way else asked
    items = (
        [{"type": "item_reference", "id": i["id"]} for i in first["output"]] if way == "references" else first["output"]
    )
    turn = {"input": RESULTS, way: first["id"]} if way.endswith("id") else {"input": [asked, *items, *RESULTS]}

    client.responses.create(model=model, tools=TOOLS, **turn)

    assert vendor.requests[-1]["input"] == [asked, *output, *RESULTS]


def test_encrypted_reasoning_goes_to_no_other_provider(client, vendor, model):
    vendor.scripted.append({"output": [vendor.reasoning("Hm."), message("Yes.")]})
    first = client.responses.create(model=model, input=[asked := question()])

    client.responses.create(model="azure-responses", input=[asked, *first.to_dict()["output"], question()])

    assert VENDORS["azure-responses"].requests[-1]["input"][1:-1] == [{"role": "assistant", "content": "Yes."}]


def test_the_plain_reasoning_of_another_model_is_left_out(client, vendor, model):
    thought = {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": "Hm."}]}
    answer = {"role": "assistant", "content": "Yes."}

    client.responses.create(model=model, input=[question(), thought, answer, question()])

    assert vendor.requests[-1]["input"][1:-1] == [answer]


def test_an_unknown_kind_of_content_goes_only_to_a_server_of_this_api(client, vendor, model):
    asked = question()
    asked["content"].append({"type": f"{NEW}_piece", "size": 3})

    client.responses.create(model=model, input=[asked])

    assert vendor.requests[-1]["input"] == [asked]
    with pytest.raises(openai.BadRequestError, match=f"{NEW}_piece"):
        client.responses.create(model="generic", input=[asked])


def test_an_approval_of_the_vendors_own_request_goes_to_the_vendor(client, vendor, model):
    request = {
        "type": "mcp_approval_request",
        "id": new_id("mcpr"),
        "server_label": "s",
        "name": "f",
        "arguments": "{}",
    }
    vendor.scripted.append({"output": [request]})
    first = client.responses.create(model=model, input=[asked := question()])
    approval = {"type": "mcp_approval_response", "approval_request_id": first.output[0].id, "approve": True}

    client.responses.create(model=model, input=[approval], previous_response_id=first.id)

    assert vendor.requests[-1]["input"] == [asked, request, approval | {"approval_request_id": request["id"]}]


@pytest.mark.parametrize(("status", "told"), [("completed", "was made"), ("failed", "was not made")])
def test_a_model_of_another_api_is_told_of_an_image_that_was_made_elsewhere(client, status, told):
    image = {"type": "image_generation_call", "id": new_id("ig"), "status": status, "revised_prompt": "A kite"}

    client.responses.create(model="generic", input=[question(), image | {"result": "QUJD"}, question()])

    _, call, result, _ = VENDORS["generic"].requests[-1]["messages"]
    assert call["tool_calls"][0]["function"] == {"name": "image_generation", "arguments": '{"prompt": "A kite"}'}
    assert (result["tool_call_id"], told in result["content"]) == (call["tool_calls"][0]["id"], True)


def test_a_container_is_reached_only_from_the_chat_that_made_it(client, vendor, model):
    output = scripted(vendor)
    first = client.responses.create(model=model, input=[question()], tools=TOOLS)
    tools = [{"type": "code_interpreter", "container": output[2]["container_id"]}]

    client.responses.create(model=model, input=RESULTS, tools=tools, previous_response_id=first.id)

    assert vendor.requests[-1]["tools"] == tools
    for stolen in ({"input": "Hi.", "tools": tools}, {"input": [output[2], question()]}):
        with pytest.raises(openai.BadRequestError, match="operator's account"):
            client.responses.create(model=model, **stolen)


@pytest.mark.parametrize("model", ["openai-responses", "generic"])
def test_codex_is_told_in_its_stream_that_a_prompt_is_too_long(client, vendor, model):
    stream = client.responses.create(
        model=model, input=TOO_LONG, stream=True, extra_headers={"originator": "codex_exec"}
    )

    last = list(stream)[-1]

    assert (last.type, last.response.error.code) == ("response.failed", "context_length_exceeded")


def test_a_model_of_another_api_is_told_what_a_namespace_is_for(client):
    client.responses.create(model="generic", input="Hi.", tools=[TOOLS[4]])

    assert "Our customers." in VENDORS["generic"].requests[-1]["tools"][0]["function"]["description"]


def test_a_conversation_keeps_the_vendors_items_and_a_large_image(client, vendor, model):
    image = {"type": "image_generation_call", "id": new_id("ig"), "status": "completed", "result": "QUJD" * 750_000}
    vendor.scripted.append({"output": (output := [vendor.reasoning(), image, message("Here.")])})
    conversation = client.conversations.create(items=[asked := question()]).id
    client.responses.create(model=model, conversation=conversation, tools=[{"type": "image_generation"}])

    client.responses.create(model=model, conversation=conversation, input="Thanks.")

    assert vendor.requests[-1]["input"][:-1] == [asked, *output]
    listed = client.conversations.items.list(conversation, order="asc").to_dict(warnings=False)["data"]
    assert without_ids(listed[:4]) == without_ids([asked, *output])


def test_the_native_api_cannot_pass_off_a_container_as_the_chats_own(api, vendor, model):
    item = {"type": "code_interpreter_call", "id": "ci_1", "container_id": "cntr_1"}
    block = {"type": "opaque_block", "opaque": [{"api": "responses", "provider": "openai", "fields": {"item": item}}]}

    reply = api.finished(api.send([block], model=model))

    assert "operator's account" in outcome_of(reply)["problem"]["message"]


def test_the_other_doors_and_the_records_readers_pass_over_the_vendors_items(api, vendor, model):
    def searched():
        return {"output": [vendor.reasoning(), every_kind_of_item(vendor)[1], message("One."), message("Two.")]}

    vendor.scripted += [searched() for _ in range(3)]
    messages = [{"role": "user", "content": "Search."}]

    with api.anthropic.messages.stream(model=model, messages=messages, max_tokens=99) as stream:
        assert "".join(stream.text_stream) == "One.Two."
    assert api.openai.chat.completions.create(model=model, messages=messages).choices[0].message.content == "One.Two."
    api.finished(sent := api.send("Search.", model=model))
    assert "open_page" in str(api.get(f"/chats/{sent['chat_id']}/replay"))


def test_the_vendors_compaction_stands_for_the_history_with_any_provider(client, vendor, model):
    compaction = {"type": "compaction", "id": new_id("cmp"), "encrypted_content": "gAAAA-sealed"}
    vendor.scripted.append({"output": [compaction, message("Yes.")]})
    rest = client.responses.create(model=model, input=[question()]).to_dict()["output"]

    for name in (model, "azure-responses"):
        client.responses.create(model=name, input=[*rest, question()])
        assert VENDORS[name].requests[-1]["input"][0] == compaction
