import openai
import pytest

from tests.gateway.responses.scripts import call, replayed, streamed, turns
from tests.support.upstream import GREETING, script, text

HISTORY = [
    {"role": "developer", "content": "Be brief."},
    {"role": "user", "content": "long " * 500},
    {"role": "assistant", "content": "Noted."},
]


def assert_summarised(shown, *rest):
    """The scripted model's summary of anything is its greeting."""
    orders, (role, summary), *after = shown
    assert (orders, role, after) == (("developer", "Be brief."), "user", list(rest))
    assert summary.endswith(GREETING)


def test_the_model_summarises_and_the_item_works_as_input(api, client, create, upstream):
    prompt = script(words=1)

    raw = client.responses.with_raw_response.compact(model="plain", input=HISTORY)
    asked = upstream.requests[-1]["messages"]
    compacted = raw.parse()
    create(input=[*compacted.output, {"role": "user", "content": prompt}])

    assert asked[:3] == HISTORY
    assert "Summarise" in asked[3]["content"]
    assert (compacted.object, compacted.usage.output_tokens) == ("response.compaction", 2)
    assert GREETING not in raw.text
    assert_summarised(turns(upstream, prompt), ("user", prompt))
    assert api.get(f"/chats/{raw.headers['x-chat-id']}")["messages"][-1]["parts"] == [
        {"type": "summary", "text": GREETING}
    ]
    with pytest.raises(openai.BadRequestError, match="not found"):
        create(input="Hi", previous_response_id=compacted.id)


def test_compacting_needs_a_model(api):
    assert api.http.post("/v1/responses/compact", json={"input": "Hi"}).json()["error"]["param"] == "model"


def test_past_the_threshold_a_response_compacts_first_and_its_chain_goes_on_from_the_summary(api, create, upstream):
    prompt, later, rule = script(words=2), script(words=1), [{"type": "compaction", "compact_threshold": 500}]

    events = streamed(api, input=[*HISTORY, {"role": "user", "content": prompt}], context_management=rule)
    response = events[-1]["response"]
    assert_summarised(turns(upstream, prompt), ("user", prompt))
    chained = create(input=later, previous_response_id=response["id"], context_management=rule)

    assert [item["type"] for item in response["output"]] == ["compaction", "message"]
    assert [event["item"] for event in events if event["type"] == "response.output_item.done"] == response["output"]
    assert "".join(event.get("delta", "") for event in events) == text(2)
    assert response["usage"]["output_tokens"] == 2 + 2
    assert replayed(api, response["id"]) == events
    assert [item.type for item in chained.output] == ["message"]
    assert_summarised(turns(upstream, later), ("user", prompt), ("assistant", text(2)), ("user", later))


def test_a_stateless_client_may_send_the_output_back_with_or_without_what_came_before(create, upstream):
    rule, prompt = [{"type": "compaction", "compact_threshold": 500}], script(words=1)
    asked = [*HISTORY, {"role": "user", "content": "Go on."}]
    output = create(input=asked, context_management=rule, store=False).output
    ending = ("assistant", GREETING), ("user", prompt)

    create(input=[*asked, *output, {"role": "user", "content": prompt}])
    assert_summarised(turns(upstream, prompt), ("user", "Go on."), *ending)
    create(input=[*output, {"role": "user", "content": prompt}])
    assert_summarised(turns(upstream, prompt), *ending)


def test_a_summary_sees_all_of_a_history_that_fits_and_asks_for_no_more_than_is_left(client, upstream):
    history = [{"role": role, "content": "x" * 200} for role in ("user", "assistant") * 2]

    client.responses.compact(model="small", input=history)

    assert (upstream.requests[-1]["messages"][:4], upstream.requests[-1]["max_tokens"]) == (history, 50)


def test_a_call_that_was_open_at_the_compaction_can_still_be_answered(client, create, upstream):
    first = create(input=script(deltas=[call("weather", {})]))
    output = client.responses.compact(model="plain", previous_response_id=first.id).output
    assert "tool_calls" not in str(upstream.requests[-1]["messages"][1:])

    create(input=[*output, {"type": "function_call_output", "call_id": "call_0", "output": "Rain"}])

    assert [message["role"] for message in upstream.requests[-1]["messages"]][-2:] == ["assistant", "tool"]
