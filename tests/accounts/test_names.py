"""A request that gives several names for its person is found under each, and counted once."""

import pytest

from tests.accounts.support import call, unique

HI = [{"role": "user", "content": "Hi"}]


@pytest.fixture(scope="module")
def auditor(api):
    return api.post("/keys", name=unique(), role="auditor")["key"]


@pytest.fixture(scope="module")
def proxy(api):
    return api.post("/keys", name=unique(), person_header="X-User")["key"]


def asked(api, proxy, path, **body):
    names = header, safety, user, in_metadata = [unique("person") for _ in range(4)]
    fields = {"safety_identifier": safety, "user": user, "metadata": {"user_id": in_metadata}, "model": "plain"}
    return call(api, proxy, "POST", path, {"x-user": header}, **fields, **body).headers["x-chat-id"], names


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/chat/completions", {"messages": HI}),
        ("/v1/messages", {"messages": HI, "max_tokens": 5}),
        ("/v1/responses", {"input": "Hi"}),
        ("/v1/responses/compact", {"input": "Hi"}),
        ("/api/chat/completions", {"messages": HI}),
        ("/api/chat/completions", {"session_id": "s", "user_message": {"id": "q", "content": "Hi"}}),
    ],
)
def test_a_search_finds_the_chat_under_every_name(api, auditor, proxy, path, body):
    chat_id, names = asked(api, proxy, path, **body)
    for name in names:
        assert chat_id in call(api, auditor, "POST", "/minutebook/audit/searches", person=name, reason="A test").text


def test_usage_counts_it_once_and_a_hold_and_an_erasure_each_take_any_name(api, auditor, proxy):
    chat_id, names = asked(api, proxy, "/v1/chat/completions", messages=HI)
    rows = [row for row in api.get("/usage")["data"] if row["person"] in names]
    assert [(row["person"], row["completions"]) for row in rows] == [(names[0], 1)]
    assert api.get("/usage", person=names[2])["data"] == rows

    hold = call(api, auditor, "POST", "/minutebook/holds", person=names[2], reason="A test").raise_for_status().json()
    assert api.http.post("/minutebook/erasures", json={"chat": chat_id, "reason": "A test"}).status_code == 409
    call(api, auditor, "DELETE", f"/minutebook/holds/{hold['id']}").raise_for_status()
    api.post("/erasures", person=names[3], reason="A test")
    assert call(api, proxy, "GET", f"/minutebook/chats/{chat_id}").status_code == 404
