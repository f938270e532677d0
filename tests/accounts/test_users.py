import json

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from minutebook_events.account import FIRST_ADMIN
from minutebook_log.account_directory import AccountDirectory
from tests.accounts.support import at_once, bearer, call, new_user, sign_in, status, token_of, unique
from tests.support.api import Api
from tests.support.upstream import script
from tests.support.waiting import WAIT_TIMEOUT, wait_until


def test_two_gateways_cannot_give_one_email_twice(api, other):
    form = {"name": "Twin", "email": f"{unique()}@example.org"}
    answers = at_once(lambda gateway: gateway.http.post("/minutebook/users", json=form), *[api, other] * 3)

    assert sorted(answer.status_code for answer in answers) == [201] + [400] * 5
    assert [user["email"] for user in api.get("/users")["data"]].count(form["email"]) == 1


def test_a_removed_user_is_refused_and_whoever_gets_the_email_gets_none_of_the_chats(api, other):
    user = new_user(api)
    token, key = token_of(api, user), api.post("/keys", name=user.id)["key"]
    chat = call(other, key, "POST", "/minutebook/chats", title="Mine").json()

    api.http.delete(f"/minutebook/users/{user.email}").raise_for_status()
    assert [status(api, token), status(api, key), sign_in(api, user.email).status_code] == [401] * 3
    wait_until(lambda: status(other, key) == status(other, token) == 401)

    heir = new_user(other, email=user.email)
    assert heir.id != user.id
    assert status(api, token_of(api, heir), "GET", f"/minutebook/chats/{chat['id']}") == 404
    assert status(api, token) == 401
    assert user.id not in str(api.get("/users"))
    assert user.id in str(api.get("/users", removed=True))


def test_a_name_that_was_removed_makes_a_new_account(api):
    first = api.post("/keys", name=(name := unique()))
    assert api.post("/keys", name=name.upper())["account"] == first["account"]

    api.http.delete(f"/minutebook/users/{name}").raise_for_status()
    assert api.post("/keys", name=name)["account"] != first["account"]


def test_each_role_may_do_its_own_and_a_change_counts_at_once(api):
    user = new_user(api)
    token = token_of(api, user)

    def rights_as(role):
        api.http.patch(f"/minutebook/users/{user.id}", json={"role": role}).raise_for_status()
        reading = [status(api, token, "GET", path) for path in ("/minutebook/me", "/v1/models", "/minutebook/users")]
        return [*reading, status(api, token, "POST", "/minutebook/keys", name=unique())]

    assert rights_as("admin") == [200, 200, 200, 201]
    assert rights_as("auditor") == [200, 200, 200, 403]
    assert rights_as("pending") == [200, 403, 403, 403]
    assert rights_as("user") == [200, 200, 403, 403]
    assert status(api, token, "PATCH", f"/minutebook/users/{user.id}", role="admin") == 403
    assert status(api, token, "DELETE", f"/minutebook/users/{user.id}") == 403


def test_the_first_admin_stays_an_admin(api):
    assert api.http.delete(f"/minutebook/users/{FIRST_ADMIN}").status_code == 400
    assert api.http.patch("/minutebook/users/admin", json={"role": "auditor"}).status_code == 400


def test_a_name_that_two_users_share_names_neither(api):
    for _ in range(2):
        new_user(api, name="Namesake", password=None)
    assert "Give an email or an id" in api.http.delete("/minutebook/users/namesake").text


@pytest.mark.parametrize(
    "bad", [{"email": "no-at-sign"}, {"name": " "}, {"name": "a\0b"}, {"role": "root"}, {"password": "x" * 2000}]
)
def test_a_bad_field_is_named(api, bad):
    answer = api.http.post("/minutebook/users", json={"name": "Ada", "email": "ada@example.org"} | bad)
    assert (answer.status_code, answer.json()["error"]["param"]) == (400, *bad)


def test_a_key_that_revokes_itself_gets_its_answer(api):
    key = api.post("/keys", name=unique())
    assert status(api, key["key"], "DELETE", f"/minutebook/keys/{key['id']}") == 200
    assert status(api, key["key"]) == 401


def test_a_users_key_cannot_make_another_that_would_outlive_it(api):
    key = api.post("/keys", name=unique())["key"]
    assert status(api, key, "POST", "/minutebook/keys", label="heir") == 403
    assert status(api, key, "POST", "/api/v1/auths/api_key") == 401


def test_revoking_a_key_ends_its_streams_and_sockets_on_another_gateway(api, other, upstream):
    key = api.post("/keys", name=unique())
    held, blocked = script(words=5, hold=2), script(words=5, hold=2)
    url, user = other.url.replace("http", "ws") + "/v1/responses", Api(other.url, key["key"])

    def revoke():
        wait_until(lambda: upstream.connections(blocked))
        return api.http.delete(f"/minutebook/keys/{key['id']}")

    with connect(url, additional_headers=bearer(key["key"]), proxy=None) as socket, user.streaming(held) as stream:
        waiting, _ = at_once(lambda step: step(), lambda: user.complete(blocked), revoke)

        assert waiting.status_code == 401
        assert "[DONE]" not in stream.read().decode()
        with pytest.raises(ConnectionClosed, match="1008"):
            socket.recv(WAIT_TIMEOUT)
    upstream.release(held, blocked)


def test_an_erased_account_is_forgotten_and_its_email_is_free(deployment, api, other):
    user = new_user(api)
    token = token_of(api, user)

    assert deployment.command("erase", "--account", user.email, "--yes")[0] == 0
    assert user.email not in str(other.get("/users", removed=True))
    assert status(other, token) == 401

    heir = new_user(api, email=user.email)
    assert [account.id for account in deployment.on_log(AccountDirectory.read).matching(user.email)] == [heir.id]


def test_users_are_managed_from_a_terminal(deployment, api):
    email = f"{unique()}@example.org"
    _, password, _ = deployment.command("users", "add", email, "--name", "Ada Lovelace")
    assert sign_in(api, email, password.strip()).status_code == 201

    assert deployment.command("users", "role", email, "auditor")[1] == "Ada Lovelace now has the role auditor.\n"
    assert [email, "auditor"] in [line.split()[-2:] for line in deployment.command("users", "list")[1].splitlines()]
    changed = json.loads(deployment.command("users", "password", email, "--json")[1])
    assert sign_in(api, email, changed["password"]).status_code == 201

    assert deployment.command("users", "remove", email)[0] == 0
    assert tuple(deployment.command("users", "remove", email)) == (1, "", f"minutebook: There is no user {email!r}.\n")
