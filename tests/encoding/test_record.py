"""What a call leaves in the record, and the rules of chats that apply to it."""

import json
import struct
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import pytest

from tests.audit.support import unique
from tests.encoding.server import WIDTH, vector_of
from tests.encoding.support import embed, refusal, rerank, vectors
from tests.support.api import outcome_of
from tests.support.deployment import Deployment
from tests.support.servers import fresh_servers
from tests.support.waiting import wait_until


def test_an_auditor_can_find_export_and_replay_a_call(encoding_stack, server):
    user, word = encoding_stack.user(), unique()
    chat_id = embed(user, [word, "second"], user="ada").headers["x-chat-id"]
    sent = server.requests[-1]
    assert encoding_stack.found(text=word) == encoding_stack.found(text=word, person="ada") == {chat_id}

    exported = encoding_stack.export(text=word).text
    digest = sha256(struct.pack(f"<{2 * WIDTH}f", *vector_of(word), *vector_of("second"))).hexdigest()
    assert word in exported
    assert digest in exported
    assert len(exported) < 6000  # The vectors alone would take more.

    reply = user.get(f"/chats/{chat_id}")["messages"][-1]
    prompt = user.get(f"/chats/{chat_id}/completions/{reply['id']}/prompt")
    assert (prompt["request"], prompt["exact"]) == (sent, True)
    provenance = outcome_of(reply)["provenance"]
    assert (provenance["reported_model"], provenance["request_id"]) == ("openai-v2", "req_7")
    assert encoding_stack.auditor.post(f"/chats/{chat_id}/reruns", reason="case 7")["same"]


def test_vectors_are_kept_only_for_a_caller_who_may_retry(api, server):
    def deltas_of(response):
        return [frame for frame in api.history(response.headers["x-chat-id"]) if frame.event == "InputsEncoded"]

    first = embed(api, "a", headers=(key := {"idempotency-key": unique()}))
    plain, asked = embed(api, "a"), len(server.requests)
    wait_until(lambda: not deltas_of(plain))
    assert deltas_of(first)
    assert (embed(api, "a", headers=key).json(), len(server.requests)) == (first.json(), asked)


def test_calls_are_listed_only_when_their_door_is_named(encoding_stack):
    user, word = encoding_stack.user(), unique()
    chat, call, ranking = (
        each.headers["x-chat-id"] for each in (user.complete(word), embed(user, word), rerank(user, word, ["a"]))
    )
    for search in {}, {"search": word}:
        assert [each["id"] for each in user.get("/chats", **search)["data"]] == [chat]
        assert {each["id"] for each in user.get("/chats", door=["embeddings", "rerank"], **search)["data"]} == {
            call,
            ranking,
        }


def test_a_call_is_held_and_erased_like_a_chat(encoding_stack):
    user, word = encoding_stack.user(), unique()
    chat_id = rerank(user, "query", [word]).headers["x-chat-id"]
    assert encoding_stack.found(text=word) == {chat_id}
    hold = encoding_stack.hold(chat=chat_id)
    encoding_stack.try_to_erase(chat=chat_id, reason="asked")
    assert not encoding_stack.is_erased(chat_id)
    encoding_stack.release(hold)
    encoding_stack.erase(chat=chat_id, reason="asked")
    assert encoding_stack.is_erased(chat_id)
    assert encoding_stack.tables_holding(word) == set()


def test_calls_are_priced_and_under_quotas(api):
    thrifty, confined = api.as_user("thrifty"), api.as_user("confined")
    assert vectors(embed(thrifty, ["one two three", "four five six"]))
    assert refusal(embed(thrifty, "seven"))[:2] == (429, "rate_limit_exceeded")
    (row,) = thrifty.get("/usage")["data"]
    assert (row["input_tokens"], row["output_tokens"], row["cost"]) == (6, 0, pytest.approx(0.006))
    assert refusal(embed(confined, "a"))[:2] == (404, "model_not_found")
    assert embed(confined, "a", None).json()["model"] == "vllm"


@pytest.fixture(scope="module")
def guarded(tmp_path_factory, server):
    models = {"openai": {"upstream": server.url, "provider": "openai", "task": "embed", "batch_size": 2}}
    guardrails = {"secrets": {"on": "input", "pattern": "classified"}, "terse": {"on": "output", "pattern": "."}}
    folder = tmp_path_factory.mktemp("guarded")
    with fresh_servers() as servers, Deployment(servers, folder, models, guardrails=guardrails) as deployment:
        yield deployment.start(workers=2, tools=1)


def test_input_guardrails_apply_and_cannot_be_passed_with_token_ids(guarded, server):
    word = unique()
    assert vectors(embed(guarded.api, "public")) == [vector_of("public")]
    assert refusal(embed(guarded.api, [word, "it is classified"]))[:2] == (400, "guardrail_tripped")
    assert word not in json.dumps(server.requests[-5:])
    assert refusal(embed(guarded.api, [1, 2])) == (400, "invalid_request", "input")


def test_another_worker_goes_on_from_the_last_stored_vector(guarded, server):
    texts = [unique(), unique(), "hold", unique()]

    def stored():
        for chat in guarded.api.get("/chats", door="embeddings", active=True)["data"]:
            if any(frame.event == "InputsEncoded" for frame in guarded.api.history(chat["id"])):
                return {"chat_id": chat["id"]}
        return None

    with ThreadPoolExecutor() as pool:
        answer = pool.submit(embed, guarded.api, texts)
        guarded.holder(wait_until(stored)).crash()
        server.is_holding = False
        assert vectors(answer.result()) == list(map(vector_of, texts))
    assert answer.result().json()["usage"]["prompt_tokens"] == 4
    assert sum(body.get("input") == texts[:2] for body in server.requests) == 1
