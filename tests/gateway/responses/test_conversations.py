import openai
import pytest

from tests.gateway.responses.scripts import call, turns
from tests.support.upstream import GREETING, script, text
from tests.support.waiting import wait_until


def message(content):
    return {"type": "message", "role": "user", "content": content}


def texts(client, conversation):
    return [item.content[0].text for item in client.conversations.items.list(conversation.id, order="asc", limit=2)]


def test_a_conversation_is_made_labelled_and_deleted(api, client, create):
    made = client.conversations.create(metadata={"a": "1"})

    assert client.conversations.update(made.id, metadata={"b": "2"}).metadata == {"b": "2"}
    assert client.conversations.retrieve(made.id).metadata == {"b": "2"}
    assert texts(client, made) == []
    assert client.conversations.delete(made.id).deleted
    assert api.http.get(f"/v1/conversations/{made.id}").status_code == 404
    with pytest.raises(openai.NotFoundError):
        create(input="Hi", conversation=made.id)


def test_its_items_come_before_the_input_and_the_turn_is_added_once_it_ends(client, create, upstream):
    made, prompt = client.conversations.create(items=[message("One")]), script(words=1, hold=0)
    added = client.conversations.items.create(made.id, items=[message("Two")])

    response = create(input=prompt, conversation={"id": made.id}, background=True)
    assert texts(client, made) == ["One", "Two"]
    upstream.release(prompt)
    wait_until(lambda: client.responses.retrieve(response.id).status == "completed")

    assert turns(upstream, prompt) == [("user", "One"), ("user", "Two"), ("user", prompt)]
    assert texts(client, made) == ["One", "Two", prompt, text(1)]
    assert response.conversation.id == made.id
    assert client.conversations.items.retrieve(added.first_id, conversation_id=made.id) == added.data[0]


def test_a_deleted_item_leaves_the_list_and_later_prompts(client, create, upstream):
    made, prompt = client.conversations.create(items=[message("Gone"), message("Kept")]), script(words=1)
    response = create(input=script(deltas=[{"reasoning": "Gone too."}, "Said."]), conversation=made.id)
    first = client.conversations.items.list(made.id, order="asc").data[0]

    for id in (first.id, response.output[0].id):
        assert client.conversations.items.delete(id, conversation_id=made.id).id == made.id
        with pytest.raises(openai.NotFoundError):
            client.conversations.items.retrieve(id, conversation_id=made.id)
    create(input=prompt, conversation=made.id)

    kept, _, said, _ = upstream.asked(prompt)[0]["messages"]
    assert texts(client, made)[::2] == ["Kept", "Said.", text(1)]
    assert (kept["content"], said) == ("Kept", {"role": "assistant", "content": "Said."})


def test_a_failed_turn_leaves_nothing_in_the_conversation(client, create, upstream):
    made, prompt = client.conversations.create(), script(words=1)
    with pytest.raises(openai.BadRequestError):
        create(input=script(fail=[{"status": 400}]), conversation=made.id)

    create(input=prompt, conversation=made.id)

    assert (turns(upstream, prompt), texts(client, made)) == ([("user", prompt)], [prompt, text(1)])


def test_a_chain_from_one_of_its_responses_does_not_change_it(client, create, upstream):
    made, prompt = client.conversations.create(), script(words=1)
    first = create(input="One", conversation=made.id)

    branch = create(input=prompt, previous_response_id=first.id)

    assert turns(upstream, prompt) == [("user", "One"), ("assistant", GREETING), ("user", prompt)]
    assert texts(client, made) == ["One", GREETING]
    assert len(client.responses.input_items.list(branch.id).data) == 1


def test_more_than_twenty_items_at_once_are_refused(client):
    with pytest.raises(openai.BadRequestError, match="20"):
        client.conversations.items.create(client.conversations.create().id, items=[message("x")] * 21)


def test_items_can_be_deleted_while_paging(client):
    made = client.conversations.create(items=[message(str(index)) for index in range(5)])

    for item in client.conversations.items.list(made.id, limit=2):
        client.conversations.items.delete(item.id, conversation_id=made.id)

    assert texts(client, made) == []


def test_a_cut_call_and_a_result_whose_call_was_deleted_never_reach_the_model(client, create, upstream):
    made, prompt = client.conversations.create(), script(words=1)
    called = create(input=script(deltas=[call("weather", {})], after_tools={"deltas": ["Wet."]}), conversation=made.id)
    create(input=[{"type": "function_call_output", "call_id": "call_0", "output": "Rain"}], conversation=made.id)
    create(input=script(deltas=[call("weather", '{"a":')], finish="length"), conversation=made.id)
    client.conversations.items.delete(called.output[0].id, conversation_id=made.id)

    create(input=prompt, conversation=made.id)

    assert [role for role, _ in turns(upstream, prompt)] == ["user", "assistant", "user", "user"]


def test_a_chain_never_sees_a_turn_that_ran_beside_its_parent(client, create, upstream):
    made, slow, prompt = client.conversations.create(), script(words=1, hold=0), script(words=1)
    beside = create(input=slow, conversation=made.id, background=True)
    parent = create(input="One", conversation=made.id)
    upstream.release(slow)
    wait_until(lambda: client.responses.retrieve(beside.id).status == "completed")

    create(input=prompt, previous_response_id=parent.id)

    assert turns(upstream, prompt) == [("user", "One"), ("assistant", GREETING), ("user", prompt)]
