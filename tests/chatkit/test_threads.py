import json
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from minutebook_events.chat.metadata import DateChat
from minutebook_events.envelope import Actor
from tests.chatkit.client import ChatKit, ClientThread, message, outline, text_of, until
from tests.support.upstream import GREETING, script, text
from tests.support.waiting import wait_until


def test_a_turn_comes_in_the_protocols_order(chatkit):
    thread = chatkit.start(script(deltas=[{"reasoning_content": "Hm."}, "Hello."]))

    assert outline(thread.events) == [
        *("thread.created", "done", "stream_options"),
        *("added", "workflow.task.added", "workflow.task.updated", "done"),
        *("added", "part.added", "part.text_delta", "part.done", "done"),
    ]
    assert thread.events[2]["stream_options"] == {"allow_cancel": False}
    assert thread.events[0]["thread"]["created_at"].endswith("+00:00")


def test_two_turns_give_four_distinct_ids(chatkit):
    thread = chatkit.start("One")
    thread.say("Two")

    assert len({item["id"] for item in thread.reload()}) == 4


def test_a_message_comes_back_as_it_was_sent(chatkit):
    tag = {"type": "input_tag", "id": "7", "text": "Plan", "data": {"a": [1]}, "group": "docs", "interactive": True}
    sent = message("See\0 ", tag, "", quoted_text="this", model="second", tool_choice={"id": "calculator"})

    thread = ClientThread(chatkit)
    thread.run("threads.create", input=sent)

    assert {name: thread.items[0][name] for name in sent} == sent
    assert thread.events[0]["thread"]["title"] == "See\0 @Plan"


def test_a_thread_is_read_with_its_oldest_twenty_items_and_the_rest_by_pages(chatkit, api):
    thread = chatkit.start("First")
    for number in range(22):
        hidden = [{"type": "hidden_context", "content": number}]
        api.send(hidden if number % 11 == 0 else f"Note {number}", thread.id, reply=False)
    everything = thread.reload()

    first = chatkit.ask("threads.get_by_id", thread_id=thread.id)["items"]
    rest = chatkit.ask("items.list", thread_id=thread.id, order="asc", after=first["after"])
    newest = chatkit.ask("items.list", thread_id=thread.id, limit=3)

    assert (len(everything), len(first["data"]), first["has_more"], rest["has_more"]) == (22, 20, True, False)
    assert first["data"] + rest["data"] == everything
    assert newest["data"] == everything[:-4:-1]


def test_threads_are_listed_by_pages_renamed_and_deleted(visitor):
    client = visitor()
    ids = [client.start(word).id for word in ("One", "Two", "Three")]

    assert client.ask("threads.update", thread_id=ids[0], title="Uno")["title"] == "Uno"
    first = client.ask("threads.list", limit=2)
    client.ask("threads.delete", thread_id=ids[1])
    rest = client.ask("threads.list", limit=10**9, after=first["after"])

    assert [each["title"] for each in first["data"] + rest["data"]] == ["Three", "Two", "Uno"]
    assert [each["id"] for each in client.ask("threads.list", order="asc")["data"]] == [ids[0], ids[2]]
    assert client.post("threads.get_by_id", thread_id=ids[1]).status_code == 404
    assert client.post("threads.add_user_message", thread_id=ids[1], input=message("Hi")).status_code == 404


def test_a_retry_drops_what_followed_and_keeps_it_in_the_chats_tree(chatkit, api):
    thread = chatkit.start("One", model="second")
    thread.say("Two")

    events = thread.retry(thread.items[0]["id"])

    assert (outline(events)[0], "removed" in outline(events)) == ("stream_options", False)
    assert thread.types == ["user_message", "assistant_message"]
    messages = api.get(f"/chats/{thread.id}")["messages"]
    assert (len(messages), messages[-1]["reply"]["model"]) == (5, "second")


def test_feedback_is_readable_on_the_native_api(chatkit, api):
    thread = chatkit.start("Hi")

    chatkit.ask("items.feedback", thread_id=thread.id, item_ids=[thread.items[1]["id"]], kind="negative")

    assert [each["feedback"] for each in api.get(f"/chats/{thread.id}")["messages"]] == [None, "negative"]


def test_a_chat_from_another_door_is_a_thread_too(chatkit, api):
    chat_id = api.complete("Hi").headers["x-chat-id"]

    assert [text_of(item) for item in chatkit.ask("items.list", thread_id=chat_id)["data"]] == [GREETING, "Hi"]


def test_a_failure_is_an_error_event_after_the_text_so_far(chatkit):
    thread = chatkit.start(script(words=5, fail=[{"error": 2}]))

    assert (thread.events[-1]["type"], thread.events[-1]["allow_retry"], thread.text) == ("error", True, text(2))
    thread.retry(thread.items[0]["id"])
    assert thread.text == text(5)


def test_a_reply_outlives_a_hang_up_and_is_whole_on_reload(chatkit, upstream):
    thread, prompt = ClientThread(chatkit), script(words=6, hold=3)
    with thread.following("threads.create", input=message(prompt)) as events:
        until(events, "text_delta")

    wait_until(lambda: text_of(thread.reload()[-1]) == text(3))
    assert chatkit.post("threads.add_user_message", thread_id=thread.id, input=message("And?")).status_code == 409
    upstream.release(prompt)
    wait_until(lambda: text_of(thread.reload()[-1]) == text(6))


def test_a_cancel_from_elsewhere_finishes_the_open_item_and_ends_the_stream(chatkit, api):
    thread = ClientThread(chatkit)
    with thread.following("threads.create", input=message(script(words=6, hold=1))) as events:
        until(events, "text_delta")
        api.cancel({"chat_id": thread.id, "reply_id": api.get(f"/chats/{thread.id}")["head"]})

        assert outline(list(events)) == ["part.done", "done"]
    thread.check()


def test_where_the_setting_allows_it_a_hang_up_cancels_and_keeps_the_text(other, api):
    thread = ClientThread(other)
    with thread.following("threads.create", input=message(script(words=6, hold=1))) as events:
        assert until(events, "stream_options")["stream_options"] == {"allow_cancel": True}
        until(events, "text_delta")

    wait_until(lambda: api.get(f"/chats/{thread.id}")["messages"][-1]["reply"]["status"] == "cancelled")
    assert text_of(thread.reload()[-1]) == text(1)


def test_a_gateways_death_never_cancels(deployment, chatkit, upstream):
    doomed, prompt = deployment.add("gateway", MINUTEBOOK_CHATKIT__ALLOW_CANCEL="true"), script(words=6, hold=3)
    thread = ClientThread(ChatKit(doomed.api))
    with thread.following("threads.create", input=message(prompt)) as events:
        until(events, "text_delta")
        doomed.crash()

    upstream.release(prompt)
    thread.client = chatkit
    wait_until(lambda: text_of(thread.reload()[-1]) == text(6))


def test_a_models_title_is_announced_and_the_instructions_come_first(other, upstream):
    with upstream.answering("<conversation>", json.dumps({"title": "A title"})):
        thread = other.start(prompt := script(words=1))

    assert (thread.events[-1]["type"], thread.events[-1]["thread"]["title"]) == ("thread.updated", "A title")
    assert upstream.asked(prompt)[0]["messages"][0] == {"role": "system", "content": "Be brief."}


def test_audio_goes_to_the_audio_server_and_is_refused_without_one(chatkit, other):
    def audio(data):
        return {"audio_base64": b64encode(data).decode(), "mime_type": "audio/webm;codecs=opus"}

    refused = chatkit.post("input.transcribe", **audio(b"hello"))

    assert other.ask("input.transcribe", **audio(b"hello")) == {"text": "whisper-1 heard hello in audio.webm"}
    assert other.post("input.transcribe", **audio(b"broken")).status_code == 502
    assert (refused.status_code, "transcription.url" in refused.json()["error"]["message"]) == (400, True)


@pytest.fixture(scope="module")
def thread(chatkit):
    return chatkit.start("Hi")


@pytest.mark.parametrize(
    ("status", "type", "params"),
    [
        (400, "threads.nothing", {}),
        (400, ["threads.list"], {}),
        (400, "threads.list", {"limit": -1}),
        (400, "threads.create", {"input": {"content": []}}),
        (400, "threads.create", {"input": message(" ")}),
        (400, "threads.create", {"input": message({"type": "input_audio"})}),
        (400, "threads.create", {"input": message("Hi", tool_choice={"id": "shell"})}),
        (404, "threads.create", {"input": message("Hi", model="nobody")}),
        (404, "threads.create", {"input": message("Hi", attachments=["atc_none", "*.>"])}),
        (404, "threads.get_by_id", {"thread_id": "no such\0.*"}),
        (404, "threads.update", {"thread_id": "chat_none", "title": "T"}),
        (404, "threads.list", {"after": "\0"}),
        (404, "items.list", {"after": "nothing"}),
        (404, "items.feedback", {"item_ids": ["nothing"], "kind": "positive"}),
        (404, "threads.retry_after_item", {"item_id": "nothing"}),
        (400, "threads.retry_after_item", {"item_id": "ANSWER"}),
        (409, "threads.add_client_tool_output", {"result": 1}),
        (400, "threads.add_structured_input", {"item_id": "ANSWER", "input": {}}),
        (400, "threads.custom_action", {"item_id": "ANSWER", "action": {"type": "note"}}),
        (400, "threads.sync_custom_action", {"action": {"type": "unheard of"}}),
        (400, "input.transcribe", {"audio_base64": "é!", "mime_type": "audio/webm"}),
        (400, "attachments.create", {"name": "", "size": 1, "mime_type": ""}),
        (404, "attachments.delete", {"attachment_id": "atc_none"}),
    ],
)
def test_a_bad_request_is_refused_before_the_first_byte_and_changes_nothing(chatkit, thread, status, type, params):
    params = json.loads(json.dumps(params).replace("ANSWER", thread.items[1]["id"]))

    answer = chatkit.post(type, **{"thread_id": thread.id} | params)

    assert (answer.status_code, bool(answer.json()["error"]["message"])) == (status, True)
    thread.check()


def test_a_request_needs_json_params_and_a_key(api):
    assert api.http.post("/chatkit", content=b"{").status_code == 400
    assert api.http.post("/chatkit", json={"type": "threads.list"}).json()["error"]["param"] == "params"
    assert api.http.post("/chatkit", json={}, headers={"authorization": "Bearer wrong"}).status_code == 401


def test_the_thoughts_of_earlier_turns_are_not_sent_back_to_the_model(chatkit, upstream):
    thread = chatkit.start(script(deltas=[{"reasoning_content": "Hm."}, "Hello."]))

    thread.say(prompt := script(words=1))

    assert upstream.asked(prompt)[0]["messages"][1] == {"role": "assistant", "content": "Hello."}


def test_threads_are_listed_in_the_logs_order_whatever_their_clocks_said(deployment, api):
    client = ChatKit(api.as_user("traveller"))
    first, second = client.start("One"), client.start("Two")
    first.say("Again")
    long_ago, host = datetime(2001, 1, 1, tzinfo=UTC), Actor(kind="service", id="test")
    deployment.on_log(lambda log: log.chats.execute(second.id, host, DateChat(long_ago, long_ago)))

    newest = client.ask("threads.list", limit=1)
    rest = client.ask("threads.list", after=newest["after"])

    assert [each["id"] for each in newest["data"] + rest["data"]] == [second.id, first.id]


def test_of_messages_that_race_into_a_thread_one_is_taken(chatkit, upstream):
    thread, prompt = chatkit.start("Hi"), script(words=1, hold=0)

    def send(_):
        body = {"type": "threads.add_user_message", "params": {"thread_id": thread.id, "input": message(prompt)}}
        with chatkit.api.http.stream("POST", "/chatkit", json=body) as answer:
            return answer.status_code

    with ThreadPoolExecutor() as pool:
        statuses = sorted(pool.map(send, range(4)))
    upstream.release(prompt)

    assert statuses == [200, 409, 409, 409]


def test_what_was_deleted_through_another_door_is_not_in_the_thread(chatkit, api):
    client = api.openai
    conversation = client.conversations.create()
    answer = client.responses.with_raw_response.create(model="plain", input="Hi", conversation=conversation.id)
    client.conversations.items.delete(answer.parse().output[0].id, conversation_id=conversation.id)

    items = chatkit.ask("items.list", thread_id=answer.headers["x-chat-id"])["data"]

    assert [text_of(item) for item in items] == ["Hi"]
