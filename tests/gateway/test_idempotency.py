import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from uuid import uuid4

import pytest

from tests.support.api import frames, take_until, text_of
from tests.support.upstream import script, text
from tests.support.waiting import wait_until


@pytest.fixture
def key():
    return {"idempotency-key": uuid4().hex}


def test_a_retried_call_is_the_same_call(api, upstream, key):
    prompt = script(words=3)

    with ThreadPoolExecutor(6) as threads:
        answers = list(threads.map(lambda _: api.complete(prompt, headers=key), range(6)))
    answers.append(api.complete(prompt, headers=key))

    assert len({(answer.status_code, answer.text, answer.headers["x-chat-id"]) for answer in answers}) == 1
    assert answers[0].json()["choices"][0]["message"]["content"] == text(3)
    assert len(upstream.asked(prompt)) == 1


def test_a_dropped_stream_with_a_key_runs_on_and_is_replayed(api, upstream, key):
    prompt = script(words=6, hold=3)
    with api.streaming(prompt, headers=key) as response:
        take_until(frames(response), lambda seen: len(seen) == 2)

    with api.streaming(prompt, headers=key) as response:
        upstream.release(prompt)
        *chunks, _ = frames(response)

    assert "".join(chunk.data["choices"][0]["delta"].get("content", "") for chunk in chunks) == text(6)
    assert len(upstream.asked(prompt)) == 1


@pytest.mark.parametrize("stream", [False, True])
def test_a_dropped_call_without_one_is_cancelled_and_its_text_recorded(api, upstream, stream):
    caller, prompt = api.as_user(f"hangs up {stream}"), script(words=6, hold=3)
    with socket_request(caller, {"messages": [{"role": "user", "content": prompt}], "stream": stream}):
        sent = wait_until(lambda: caller.get("/replies")["data"])[0]
        wait_until(lambda: text_of(caller.reply(sent)) == text(3))

    reply = caller.finished(sent)

    assert (reply["reply"]["status"], text_of(reply)) == ("cancelled", text(3))
    assert [f.data["reason"] for f in caller.history(sent["chat_id"]) if f.event == "CancelRequested"] == ["hung_up"]
    wait_until(lambda: upstream.connections(prompt) == 0)


def test_a_key_used_for_another_request_is_refused(api, key):
    api.complete("One", headers=key)

    for response in (api.complete("Two", headers=key), api.complete("One", headers=key, temperature=1)):
        assert (response.status_code, response.json()["error"]["code"]) == (422, "idempotency_key_reused")


def test_a_key_belongs_to_its_account(api, key):
    mine, theirs = api.complete("Hi", headers=key), api.as_user("same key").complete("Hi", headers=key)

    assert theirs.status_code == 200
    assert mine.headers["x-chat-id"] != theirs.headers["x-chat-id"]


def test_native_writes_can_be_retried_too(api, key):
    chats = [api.http.post("/minutebook/chats", headers=key).json() for _ in range(2)]
    path = f"/minutebook/chats/{chats[0]['id']}/messages"
    first = api.http.post(path, json={"content": "Hi"}, headers=key).json()
    api.finished(first)

    assert chats[0] == chats[1]
    assert api.http.post(path, json={"content": "Hi"}, headers=key).json() == first
    assert len(api.get(f"/chats/{chats[0]['id']}")["messages"]) == 2


def socket_request(api, body):
    """A request whose answer is never read. Leaving the block hangs up."""
    connection = HTTPConnection(api.url.removeprefix("http://"))
    connection.request("POST", "/v1/chat/completions", json.dumps(body), {"authorization": f"Bearer {api.key}"})
    return closing(connection)


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/responses"])
def test_a_retry_after_a_failure_that_may_pass_runs_again_and_then_stays(api, upstream, key, path):
    prompt = script(words=1, fail=[{"status": 429, "headers": {"retry-after": "600"}}])
    body = {"model": "vendor", "input": prompt, "messages": [{"role": "user", "content": prompt}]}

    failed, *retries = (api.http.post(path, json=body, headers=key) for _ in range(3))

    assert [response.status_code for response in (failed, *retries)] == [429, 200, 200]
    assert retries[0].json() == retries[1].json()
    assert [len(asked["messages"]) for asked in upstream.asked(prompt)] == [1, 1]
