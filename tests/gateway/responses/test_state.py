import openai
import pytest

from tests.gateway.responses.scripts import replayed, streamed, turns
from tests.support.upstream import GREETING, script, text
from tests.support.waiting import wait_until


def assert_no_parent(create, id):
    with pytest.raises(openai.BadRequestError) as refusal:
        create(input="Hi", previous_response_id=id)
    assert (refusal.value.code, refusal.value.param) == ("previous_response_not_found", "previous_response_id")


def test_a_chain_carries_history_but_not_instructions_and_branches_are_independent(create, upstream):
    history = [{"role": "system", "content": "Kept."}, {"role": "user", "content": "One"}]
    first, prompt = create(input=history, instructions="Not kept."), script(words=1)
    create(input="A sibling", previous_response_id=first.id)

    create(input=prompt, previous_response_id=first.id, instructions="New.")

    assert turns(upstream, prompt) == [
        ("system", "New."),
        ("system", "Kept."),
        ("user", "One"),
        ("assistant", GREETING),
        ("user", prompt),
    ]


def test_each_turn_stores_only_what_is_new(api, deployment, create):
    response = api.http.post("/v1/responses", json={"input": "x" * 1000})
    id = response.json()["id"]
    for _ in range(5):
        id = create(input="x" * 1000, previous_response_id=id).id

    async def sizes(log):
        return [
            len(stored.data)
            async for batch in log.record.read(f"chat.{response.headers['x-chat-id']}")
            for stored in batch
        ]

    requests = deployment.on_log(sizes)[2::2]
    assert len(requests) == 5
    assert max(requests) - min(requests) < 20


def test_what_is_unstored_or_deleted_is_gone_from_this_api_and_still_in_the_record(api, client, create):
    unstored = api.http.post("/v1/responses", json={"input": "Hi", "store": False})
    deleted = create(input="Hi")
    child = create(input="More", previous_response_id=deleted.id)
    assert api.http.delete(f"/v1/responses/{deleted.id}").json() == {
        "id": deleted.id,
        "object": "response",
        "deleted": True,
    }

    for id in (unstored.json()["id"], deleted.id, "resp_unknown", ""):
        assert_no_parent(create, id)
        assert api.http.get(f"/v1/responses/{id or 'x'}").status_code == 404
    with pytest.raises(openai.NotFoundError):
        create(input=[{"type": "item_reference", "id": deleted.output[0].id}])
    assert client.responses.retrieve(child.id) == child
    assert_no_parent(create, child.id)
    assert len(api.get(f"/chats/{unstored.headers['x-chat-id']}")["messages"]) == 2


def test_another_owners_things_look_exactly_like_missing_ones(api, client, create):
    response, conversation = (
        create(input="Mine"),
        client.conversations.create(items=[{"role": "user", "content": "Mine"}]),
    )
    item = client.conversations.items.list(conversation.id).data[0]
    (compaction,) = client.responses.compact(model="plain", input="Mine").output
    other = api.as_user("stranger").http

    def answers(r, c, i, output, content):
        calls = [
            *(other.request(method, f"/v1/responses/{r}{path}") for method, path in RESPONSE_ROUTES),
            *(
                other.request(method, f"/v1/conversations/{c}{path.format(i)}", json={})
                for method, path in CONVERSATION_ROUTES
            ),
            other.post("/v1/responses", json={"input": "Hi", "previous_response_id": r}),
            other.post("/v1/responses", json={"input": "Hi", "conversation": c}),
            other.post("/v1/responses", json={"input": [{"type": "item_reference", "id": output}]}),
            other.post("/v1/responses", json={"input": [{"type": "compaction", "encrypted_content": content}]}),
        ]
        return [(call.status_code, call.text.replace(r, "").replace(c, "").replace(output, "")) for call in calls]

    real = response.id, conversation.id, item.id, response.output[0].id, compaction.encrypted_content
    theirs, missing = (
        answers(*real),
        answers(*(id.partition("_")[0] + "_" + "0" * len(id.partition("_")[2]) for id in real)),
    )
    assert theirs == missing
    assert {status for status, _ in theirs} == {400, 404}


RESPONSE_ROUTES = [("GET", ""), ("GET", "?stream=true"), ("DELETE", ""), ("POST", "/cancel"), ("GET", "/input_items")]
CONVERSATION_ROUTES = [
    *(("GET", ""), ("POST", ""), ("DELETE", "")),
    *(("GET", "/items"), ("POST", "/items"), ("GET", "/items/{}"), ("DELETE", "/items/{}")),
]


def test_input_items_are_paged_and_can_be_referred_to(client, create, upstream):
    picture = {"type": "input_image", "image_url": "data:image/png;base64,AAAA", "detail": "low"}
    items = [{"role": "user", "content": str(index), "id": "same"} for index in range(4)]
    response = create(
        input=[
            *items,
            {"role": "assistant", "content": "4", "phase": "commentary"},
            {"role": "user", "content": [picture]},
        ]
    )

    listed = list(client.responses.input_items.list(response.id, limit=4, order="asc"))
    prompt = script(words=1)
    create(
        input=[
            {"id": listed[2].id},
            {"type": "item_reference", "id": response.output[0].id},
            {"role": "user", "content": prompt},
        ]
    )

    assert [item.content[0].text for item in listed[:5]] == list("01234")
    assert (listed[4].phase, listed[5].content[0].model_dump(exclude_none=True)) == ("commentary", picture)
    assert client.responses.input_items.list(response.id, limit=1).data == listed[-1:]
    assert turns(upstream, prompt) == [("user", "2"), ("assistant", GREETING), ("user", prompt)]


def test_a_background_response_is_polled_resumed_and_outlives_its_connection(client, create, upstream):
    prompt, seen = script(words=6, hold=3), []
    with create(input=prompt, background=True, stream=True) as stream:
        while not seen or seen[-1].type != "response.output_text.delta":
            seen.append(next(stream))
    id = seen[0].response.id
    wait_until(lambda: client.responses.retrieve(id).output_text == text(3))
    assert client.responses.retrieve(id).status == "in_progress"

    upstream.release(prompt)
    seen += client.responses.retrieve(id, stream=True, starting_after=seen[-1].sequence_number)

    assert [event.type for event in seen[:3]] == ["response.created", "response.queued", "response.in_progress"]
    assert [event.sequence_number for event in seen] == list(range(len(seen)))
    assert "".join(event.delta for event in seen if event.type == "response.output_text.delta") == text(6)
    with client.responses.stream(response_id=id, starting_after=3) as again:
        assert again.get_final_response().output_text == text(6)


def test_a_cancel_sticks_and_a_finished_response_cannot_be_cancelled(api, client, create, upstream):
    prompt = script(words=6, hold=3)
    running = create(input=prompt, background=True)
    wait_until(lambda: client.responses.retrieve(running.id).output_text == text(3))
    with pytest.raises(openai.BadRequestError, match="still in progress"):
        create(input="Hi", previous_response_id=running.id)

    cancelled = client.responses.cancel(running.id)
    upstream.release(prompt)

    assert (running.status, cancelled.status, cancelled.output_text) == ("queued", "cancelled", text(3))
    assert client.responses.cancel(running.id) == cancelled == client.responses.retrieve(running.id)
    assert replayed(api, running.id)[-1]["response"]["status"] == "cancelled"
    with pytest.raises(openai.BadRequestError, match="Cannot cancel a completed response"):
        client.responses.cancel(create(input="Hi").id)


def test_a_hang_up_cancels_a_response_that_is_not_in_the_background(client, create):
    with create(input=script(words=2, hold=0), stream=True) as stream:
        id = next(stream).response.id

    wait_until(lambda: client.responses.retrieve(id).status == "cancelled")


@pytest.mark.parametrize("left", [0, 2])
def test_once_the_deltas_have_aged_out_a_replay_is_rebuilt_and_a_cursor_refused(api, deployment, left):
    events = streamed(api, input=script(deltas=[{"reasoning": "Hm."}, *"abcdef"], pace=0.02))
    response = events[-1]["response"]
    subject = f"minutebook.deltas.chat_{response['id'][5:29]}.*"
    deployment.on_log(lambda log: log.bus.js.purge_stream("minutebook_deltas", subject=subject, keep=left or None))

    rebuilt = replayed(api, response["id"])
    refused = api.http.get(f"/v1/responses/{response['id']}", params={"stream": True, "starting_after": 4})

    assert [event["delta"] for event in rebuilt if "delta" in event] == ["Hm.", "abcdef"]
    assert rebuilt[-1]["response"] == response
    assert (refused.status_code, refused.json()["error"]["code"]) == (400, "events_expired")
