import json

import openai
import pytest

from tests.gateway.conftest import UPSTREAM_KEY
from tests.support.api import outcome_of, text_of
from tests.support.upstream import script, text


def content(response):
    return response.json()["choices"][0]["message"]["content"]


def chunk(content, **choice):
    return json.dumps({"choices": [{"delta": {"content": content}, **choice}]})


@pytest.mark.parametrize(
    "failure", [{"status": 500}, {"status": 429, "headers": {"retry-after": "0"}}, {"cut": 0}, {"error": 0}]
)
def test_a_failure_before_any_output_is_retried(api, upstream, failure):
    prompt = script(words=3, fail=[failure, failure])

    assert content(api.complete(prompt)) == text(3)
    assert len(upstream.asked(prompt)) == 3


def test_retries_run_out(api, upstream):
    prompt = script(fail=[{"status": 503}] * 9)

    response = api.complete(prompt, stream=True)

    assert (response.status_code, len(upstream.asked(prompt))) == (502, 3)
    assert "503: scripted failure" in response.json()["error"]["message"]


def test_a_long_retry_after_is_passed_to_the_client_rather_than_ignored(api, upstream):
    prompt = script(fail=[{"status": 429, "headers": {"retry-after": "600"}}])

    response = api.complete(prompt, model="vendor")

    assert (response.status_code, response.headers["retry-after"], len(upstream.asked(prompt))) == (429, "600", 1)


@pytest.mark.parametrize(
    ("status", "message", "ours", "code"),
    [
        (400, "This model's maximum context length is 8 tokens.", 400, "context_length_exceeded"),
        (422, "top_k is unknown", 400, "invalid_request"),
        (401, f"The key {UPSTREAM_KEY} is wrong", 424, "upstream_refused"),
        (404, "No such model", 424, "upstream_refused"),
    ],
)
def test_a_refusal_that_will_never_pass_is_relayed_at_once(api, upstream, status, message, ours, code):
    prompt = script(fail=[{"status": status, "body": {"error": {"message": message}}}])

    response = api.complete(prompt, model="vendor", stream=True)

    assert (response.status_code, response.json()["error"]["code"], len(upstream.asked(prompt))) == (ours, code, 1)
    assert message.replace(UPSTREAM_KEY, "[key]") in response.json()["error"]["message"]
    assert api.get(f"/chats/{response.headers['x-chat-id']}")["messages"][1]["reply"]["status"] == "failed"
    assert upstream.headers[-1]["authorization"] == f"Bearer {UPSTREAM_KEY}"


@pytest.mark.parametrize("failure", [{"cut": 3}, {"error": 3}])
def test_a_failure_after_output_keeps_the_text_and_ends_the_stream_with_an_error(api, upstream, failure):
    prompt, shown = script(words=6, pace=0.01, fail=[failure]), ""
    stream = api.openai.chat.completions.create(
        model="plain", messages=[{"role": "user", "content": prompt}], stream=True
    )

    with pytest.raises(openai.APIError, match="model's server"):
        for piece in stream:
            shown += piece.choices[0].delta.content or ""

    reply = api.get(f"/chats/{stream.response.headers['x-chat-id']}")["messages"][1]
    assert (reply["reply"]["status"], text_of(reply), len(upstream.asked(prompt))) == ("failed", shown, 1)
    assert shown == text(3)


def test_a_stream_of_two_choices_of_which_one_fails_keeps_its_text_and_ends_with_the_error(api):
    response = api.complete(script(words=6, pace=0.01, fail=[{}, {"error": 3}]), n=2, stream=True)

    *frames, done = (frame.removeprefix("data: ") for frame in response.text.split("\n\n") if frame.startswith("data"))
    *chunks, failure = map(json.loads, frames)
    replies = api.get(f"/chats/{response.headers['x-chat-id']}")["messages"][1:]
    (failed,) = (index for index, reply in enumerate(replies) if reply["reply"]["status"] == "failed")
    choices = (choice for each in chunks for choice in each["choices"] if choice["index"] == failed)
    assert "".join(choice["delta"].get("content", "") for choice in choices) == text(3)
    assert (failure["error"]["code"], done) == ("upstream_error", "[DONE]")


def test_a_model_that_can_continue_goes_on_from_its_text(api, upstream):
    prompt = script(words=9, pace=0.01, fail=[{"cut": 3}, {"status": 500}, {"error": 6}])

    response = api.complete(prompt, model="continuing", max_tokens=100)

    last = upstream.asked(prompt)[-1]
    assert content(response) == text(9)
    assert last["messages"][-1] == {"role": "assistant", "content": text(6)}
    assert last["max_tokens"] < 100
    assert response.json()["usage"]["total_tokens"] == 10 + 9


def test_continuing_inside_a_marker_changes_nothing(api):
    deltas = ["Sure.<tool", '_call>{"name": "f", "argu', 'ments": {"a": 1}}</tool_call>']
    prompt = script(deltas=deltas, pace=0.01, fail=[{"cut": 1}, {"cut": 2}])

    message = api.complete(prompt, model="hermes", tools=[{"function": {"name": "f"}}]).json()["choices"][0]["message"]

    assert message["content"] == "Sure."
    assert [json.loads(call["function"]["arguments"]) for call in message["tool_calls"]] == [{"a": 1}]


def test_a_silence_that_lasts_too_long_fails_the_reply(api):
    reply = api.finished(api.send(script(words=3, hold=0), model="impatient"))

    assert "silent for 0.2 s" in outcome_of(reply)["problem"]["message"]


def test_an_upstream_that_is_not_there_is_named_as_the_cause(api):
    response = api.complete("Hi", model="unreachable")

    assert response.status_code == 502
    assert "cannot be reached" in response.json()["error"]["message"]


def test_replicas_share_the_work_and_a_dead_one_is_passed_over(api, upstream, replica):
    prompts = [script(words=1) for _ in range(6)]

    assert [content(api.complete(prompt, model="replicated")) for prompt in prompts] == [text(1)] * 6
    assert [sum(len(server.asked(prompt)) for prompt in prompts) for server in (upstream, replica)] == [3, 3]


@pytest.mark.parametrize(
    "steps",
    [
        {
            "raw": [
                f"\ufeffdata:{chunk('a')}\r",
                f"\n\r\n: ping\r\n\r\nevent: x\r\ndata: {chunk('b')}\r\n\r\ndata: [DONE]",
            ]
        },
        {"raw": [f"data: {chunk('a')}\n\ndata: {chunk('b', finish_reason='eos')}\n\n"]},
        {"raw": [json.dumps({"choices": [{"message": {"content": "ab"}}]})], "content_type": "application/json"},
    ],
    ids=["crlf and comments", "no done", "not streamed"],
)
def test_the_dialects_of_real_servers_are_understood(api, steps):
    assert content(api.complete(script(**steps))) == "ab"


@pytest.mark.parametrize(
    "body", ["<html>", "data: <html>\n\n", 'data: {"choices": [5]}\n\n', f"data: {chunk('a')}\n\n"]
)
def test_nonsense_or_a_stream_with_no_end_is_a_failure_and_not_a_short_answer(api, body):
    assert api.complete(script(raw=[body]), model="impatient").status_code == 502
