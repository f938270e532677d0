import uuid

import pytest

from tests.support.upstream import GREETING, script

CALL = {"tool_calls": [{"index": 0, "id": "call_1", "function": {"name": "weather", "arguments": '{"city":  "Oslo"}'}}]}
WEATHER = {"type": "function", "function": {"name": "weather"}}


def user(content=None):
    return {"role": "user", "content": content or uuid.uuid4().hex}


def assistant(content=GREETING, **more):
    return {"role": "assistant", "content": content, **more}


def send(api, messages, headers=None, **body):
    answer = api.http.post("/v1/chat/completions", json={"messages": messages, **body}, headers=headers)
    return answer.raise_for_status().headers["x-chat-id"]


def stored_bytes(deployment, chat_id):
    async def sizes(log):
        return [len(each.data) async for batch in log.record.read(f"chat.{chat_id}") for each in batch]

    return deployment.on_log(sizes)


def test_a_long_conversation_is_one_chat_whose_record_grows_linearly(deployment, api, upstream):
    messages, chats = [{"role": "system", "content": "Be brief."}], set()
    for _ in range(200):
        chats.add(send(api, messages := [*messages, user()]))
        assert upstream.requests[-1]["messages"] == messages
        messages.append(assistant())

    (chat_id,) = chats
    assert len(api.get(f"/chats/{chat_id}")["messages"]) == 401
    sizes = stored_bytes(deployment, chat_id)
    assert sum(sizes[-20:]) < 1.05 * sum(sizes[2:22])


def test_another_gateway_finds_the_chat_through_the_views(deployment, api):
    chat_id = send(api, first := [user()])
    other = deployment.add("gateway")

    assert send(other.api, [*first, assistant(), user()]) == chat_id
    other.crash()


def test_the_model_gets_the_clients_wording_of_earlier_answers_and_not_ours(api, upstream):
    ask = user(
        script(
            deltas=[{"reasoning_content": "Hm."}, " Looking. ", CALL],
            finish="tool_calls",
            after_tools={"deltas": ["Mild."]},
        )
    )
    chat_id = send(api, [ask], tools=[WEATHER])
    calls = [{"id": "x", "type": "function", "function": {"name": "weather", "arguments": '{"city":"Oslo"}'}}]
    result = {"role": "tool", "tool_call_id": "x", "content": "12"}
    with_thoughts = [ask, assistant("Looking.", tool_calls=calls, reasoning_content="Hm."), result]
    without = [ask, assistant("Looking.", tool_calls=calls), result, assistant("Mild."), user()]

    for messages in (with_thoughts, without, [*without, assistant(), user()]):
        assert send(api, messages, tools=[WEATHER]) == chat_id
        got = upstream.requests[-1]["messages"]  # Reasoning also goes under other servers' names for it.
        assert [{key: each[key] for key in each.keys() - {"thinking", "reasoning"}} for each in got] == messages
    threads = [each["reply"]["thread"] for each in api.get(f"/chats/{chat_id}")["messages"] if each["reply"]]
    assert [len(thread["reworded"]) for thread in threads] == [0, 1, 1, 0]


def test_an_edited_question_is_a_branch_and_an_edited_answer_is_not_ours(api, upstream):
    chat_id = send(api, first := [user()])
    send(api, second := [*first, assistant(), user()])

    assert send(api, [*first, assistant(), user()]) == chat_id
    assert send(api, forged := [*second, assistant("Something else."), user()]) == chat_id
    assert upstream.requests[-1]["messages"] == forged
    stored = api.get(f"/chats/{chat_id}")["messages"]
    assert [each["reply"] for each in stored if each["parts"][0]["text"] == "Something else."] == [None]


@pytest.mark.parametrize("change", ["owner", "person", "system", "answer", "deleted", "nothing new"])
def test_only_the_same_path_of_the_same_person_goes_on(api, change):
    chat_id = send(api, first := [{"role": "system", "content": "One."}, user()], user="ada")
    messages = [*first, assistant("Another." if change == "answer" else GREETING), user()]
    messages[0] = {"role": "system", "content": "Two."} if change == "system" else messages[0]
    if change == "deleted":
        api.http.delete(f"/minutebook/chats/{chat_id}").raise_for_status()
    caller = api.as_user("another") if change == "owner" else api

    assert (
        send(caller, first if change == "nothing new" else messages, user="bo" if change == "person" else "ada")
        != chat_id
    )


def test_a_retry_under_one_key_adds_nothing_and_another_body_is_refused(api):
    chat_id, key = send(api, first := [user()]), {"idempotency-key": uuid.uuid4().hex}
    second = [*first, assistant(), user()]

    assert [send(api, second, key), send(api, second, key)] == [chat_id, chat_id]
    assert api.complete("Other.", headers=key).status_code == 422
    assert len(api.get(f"/chats/{chat_id}")["messages"]) == 4


def test_anthropic_clients_are_threaded_and_their_user_is_recorded(api, upstream):
    create, messages, chats = api.anthropic.messages.with_raw_response.create, [], set()
    for _ in range(3):
        messages.append(user())
        answer = create(model="plain", system="Be brief.", messages=messages, max_tokens=9, metadata={"user_id": "ada"})
        chats.add(answer.headers["x-chat-id"])
        messages.append(assistant(answer.parse().content))

    assert [api.get(f"/chats/{id}")["person"] for id in chats] == ["ada"]
    assert len(upstream.requests[-1]["messages"]) == 6


@pytest.mark.parametrize("store", [False, True])
def test_responses_that_resend_their_items_are_threaded(api, upstream, store):
    items, chats = [], set()
    for _ in range(3):
        items.append(user(script(deltas=[{"reasoning_content": "Hm."}, "Yes."])))
        answer = api.openai.responses.with_raw_response.create(
            model="plain", input=items, store=store, safety_identifier="ada"
        )
        chats.add(answer.headers["x-chat-id"])
        items += [item.model_dump(exclude_none=True) for item in answer.parse().output]

    assert [api.get(f"/chats/{id}")["person"] for id in chats] == ["ada"]
    assert [each["role"] for each in upstream.requests[-1]["messages"]] == ["user", "assistant"] * 2 + ["user"]
    if store:
        listed = api.openai.responses.input_items.list(answer.parse().id, order="asc")
        assert [item.type for item in listed] == [item.get("type", "message") for item in items[:-2]]
