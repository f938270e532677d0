"""The people behind a shared key: those that it mints tokens for, and those that it names in a header."""

import pytest

from tests.accounts.support import call, entries, mint, new_user, start_thread, status, token_of, unique
from tests.support.waiting import wait_until

THREADS = {"type": "threads.list", "params": {}}


def threads(api, token):
    return [thread["id"] for thread in call(api, token, "POST", "/chatkit", **THREADS).json()["data"]]


def test_a_minted_token_sees_only_its_users_threads_and_an_auditor_finds_them_by_that_name(api, other):
    product, rival = (api.post("/keys", name=unique())["key"] for _ in range(2))
    chat_id = start_thread(other, mint(api, product, "ada")).headers["x-chat-id"]

    assert len(threads(api, mint(api, product, "ada"))) == 1
    assert threads(api, mint(api, product, "Ada")) == threads(api, mint(api, rival, "ada")) == []
    assert threads(api, product) == []
    auditor = api.post("/keys", name=unique(), role="auditor")["key"]
    assert chat_id in call(api, auditor, "POST", "/minutebook/audit/searches", person="ada", reason="A test").text


@pytest.mark.parametrize(
    "route",
    ["POST /minutebook/tokens", "POST /minutebook/keys", "GET /minutebook/chats", "GET /v1/models", "GET /api/models"],
)
def test_a_minted_token_works_on_no_other_door_even_from_an_admin(api, route):
    answer = call(api, mint(api, api.key, "ada"), *route.split(), user="ada")
    assert (answer.status_code in (401, 403), "only on /chatkit" in answer.text) == (True, True)


def test_a_minted_token_dies_with_its_key_or_its_time(api):
    key = api.post("/keys", name=unique())
    lasting, brief = mint(api, key["key"], "ada"), mint(api, key["key"], "ada", expires_in=1)

    wait_until(lambda: "expired" in call(api, brief, "POST", "/chatkit", **THREADS).text)
    assert status(api, lasting, "POST", "/chatkit", **THREADS) == 200
    api.http.delete(f"/minutebook/keys/{key['id']}")
    assert status(api, lasting, "POST", "/chatkit", **THREADS) == 401


def test_a_session_cannot_mint(api):
    assert status(api, token_of(api, new_user(api)), "POST", "/minutebook/tokens", user="ada") == 403


@pytest.mark.parametrize("sent", ["Zoë".encode(), "Zoë".encode("latin-1"), b"Zo%C3%AB"])
def test_only_a_trusted_key_names_a_person_and_its_header_wins(deployment, api, sent):
    def person_recorded(key):
        body = {"messages": [{"role": "user", "content": unique()}], "user": "in the body"}
        answer = call(api, key["key"], "POST", "/v1/chat/completions", {"x-remote-user": sent}, **body)
        return entries(deployment, f"chat.{answer.headers['x-chat-id']}")[0].events[0].person

    assert person_recorded(api.post("/keys", name="proxy", person_header="X-Remote-User")) == "Zoë"
    assert person_recorded(api.post("/keys", name="proxy")) == "in the body"


def test_only_an_admin_trusts_a_header_and_never_one_that_holds_a_credential(api):
    assert status(api, token_of(api, new_user(api)), "POST", "/minutebook/keys", person_header="X-User") == 403
    assert status(api, api.key, "POST", "/minutebook/keys", person_header="Authorization") == 400
