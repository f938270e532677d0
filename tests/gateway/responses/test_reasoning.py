import pytest

from tests.gateway.responses.scripts import replayed
from tests.support.upstream import script


def thinking():
    return script(deltas=[{"reasoning_content": "Let me "}, {"reasoning_content": "see."}, "Four."], pace=0.01)


def texts(parts):
    return [part.text for part in parts]


@pytest.mark.parametrize(
    ("reasoning", "summary"),
    [({"summary": "auto"}, ["Let me see."]), ({"generate_summary": "concise"}, ["Let me see."]), ({}, [])],
)
def test_a_summary_comes_when_it_is_asked_for_and_is_read_back(create, client, reasoning, summary):
    response = create(input=thinking(), reasoning=reasoning)

    assert (texts(response.output[0].summary), texts(response.output[0].content)) == (summary, ["Let me see."])
    assert client.responses.retrieve(response.id).output == response.output


def test_a_summary_is_streamed_in_the_events_that_the_client_expects(api, client):
    with client.responses.stream(model="plain", input=thinking(), reasoning={"summary": "detailed"}) as stream:
        stream.until_done()
        response = stream.get_final_response()

    events = [event for event in replayed(api, response.id) if event.get("output_index") == 0]
    added, *deltas, text_done, part_done = (event for event in events if "reasoning_summary" in event["type"])
    assert [event["type"].removeprefix("response.reasoning_summary_") for event in (added, text_done, part_done)] == [
        "part.added",
        "text.done",
        "part.done",
    ]
    assert (events[0]["item"]["summary"], added["part"]) == ([], {"type": "summary_text", "text": ""})
    assert "".join(event["delta"] for event in deltas) == text_done["text"] == "Let me see."
    assert {(event["item_id"], event["summary_index"]) for event in deltas} == {(response.output[0].id, 0)}
    assert events[-1]["item"]["summary"] == [part_done["part"]] == [response.output[0].summary[0].to_dict()]


@pytest.mark.parametrize("dropped", ["content", "summary", None])
def test_reasoning_that_is_sent_back_reaches_the_model_once(create, client, upstream, dropped):
    first, second = thinking(), script(words=1)
    reasoning, answer = (item.to_dict() for item in create(input=first, reasoning={"summary": "auto"}).output)
    reasoning |= {dropped: []} if dropped else {}

    response = create(
        input=[{"role": "user", "content": first}, reasoning, answer, {"role": "user", "content": second}]
    )

    assert upstream.asked(second)[0]["messages"][1]["reasoning_content"] == "Let me see."
    if dropped != "summary":
        assert texts(client.responses.input_items.list(response.id, order="asc").data[1].summary) == ["Let me see."]


@pytest.mark.parametrize(("context", "is_kept"), [("current_turn", False), ("all_turns", True)])
def test_earlier_reasoning_is_left_out_on_request(create, upstream, context, is_kept):
    first = create(input=thinking())
    create(input=(second := script(words=1)), previous_response_id=first.id, reasoning={"context": context})

    assert ("Let me see." in str(upstream.asked(second)[0]["messages"][1])) == is_kept
