import time

import jwt
import pytest

from minutebook_events.account import FIRST_ADMIN
from minutebook_gateway.core.accounts.tokens import PREFIX
from tests.accounts.support import PASSWORD, at_once, call, entries, new_user, sign_in, status, token_of, unique
from tests.support.waiting import wait_until


def test_a_session_works_at_once_on_every_gateway_and_door_for_28_days(api, other):
    user = new_user(api, email=f" {unique('ADA')}@Example.org ")
    token = sign_in(other, f"{user.email.upper()} ").json()["token"]

    me = call(api, token).json()
    assert (me["id"], me["email"], me["role"], me["via"]) == (user.id, user.email.lower(), "user", "session")
    assert call(api, token, "GET", "/api/v1/auths/").json()["expires_at"] == pytest.approx(
        time.time() + 28 * 86_400, abs=600
    )
    assert status(other, token, "POST", "/v1/chat/completions", messages=[{"role": "user", "content": "Hi"}]) == 200


def test_signing_out_ends_that_session_alone(api, other):
    user = new_user(api)
    leaving, staying = token_of(api, user), token_of(api, user)
    assert status(other, leaving) == 200

    assert status(api, leaving, "DELETE", "/minutebook/sessions/current") == 204
    assert (status(api, leaving), status(api, staying)) == (401, 200)
    wait_until(lambda: status(other, leaving) == 401)


def test_a_new_password_ends_every_session_and_spares_the_keys(api):
    user = new_user(api)
    token, key = token_of(api, user), api.post("/keys", name=user.email)["key"]
    change = api, token, "POST", "/minutebook/me/password"

    assert status(*change, password="not it", new_password="another password") == 400
    assert "8 characters" in call(*change, password=PASSWORD, new_password="short").text
    fresh = call(*change, password=PASSWORD, new_password="caf\u00e9 \0 au lait").json()["token"]

    assert [status(api, each) for each in (token, fresh, key)] == [401, 200, 200]
    assert sign_in(api, user.email).status_code == 401
    assert sign_in(api, user.email, "cafe\u0301 \0 au lait").status_code == 201


def test_a_token_whose_claims_were_changed_is_refused(api):
    token, victim = token_of(api, new_user(api)), new_user(api)
    head, _, signature = token.split(".")
    claims = jwt.decode(token.removeprefix(PREFIX), options={"verify_signature": False})

    for changed in ({"sub": victim.id}, {"exp": 10**30}, {"sub": FIRST_ADMIN, "sid": None, "user": "x"}, {"sub": 1}):
        unsigned = jwt.encode(claims | changed, None, "none")
        assert status(api, f"{head}.{unsigned.split('.')[1]}.{signature}") == 401
        assert status(api, PREFIX + unsigned) == 401
    assert {status(api, junk) for junk in (PREFIX, f"{PREFIX}..", "a.b.c", "..")} == {401}


def test_guesses_are_throttled_across_gateways_alike_for_known_and_unknown_emails(api, other):
    user, bystander = new_user(api), new_user(api)

    def guess(email):
        answers = at_once(lambda gateway: sign_in(gateway, email, "a guess"), *[api, other] * 5)
        assert all(0 < int(answer.headers["retry-after"]) <= 300 for answer in answers if answer.status_code == 429)
        return sorted((answer.status_code, answer.json()["error"]["message"][:35]) for answer in answers)

    known = guess(user.email)
    assert [code for code, _ in known] == [401] * 4 + [429] * 6
    assert guess(f"{unique()}@example.org") == known
    assert sign_in(api, user.email.upper()).status_code == 429
    assert sign_in(api, bystander.email).status_code == 201

    api.http.patch(f"/minutebook/users/{user.id}", json={"password": "from the admin"}).raise_for_status()
    assert sign_in(other, user.email, "from the admin").status_code == 201


def test_strangers_share_their_guesses_and_cannot_lock_a_user_out(api, other):
    user, home = new_user(api), "192.0.2.1"
    token = sign_in(api, user.email, address=home).json()["token"]

    assert [sign_in(api, user.email, "?", address=f"192.0.2.1{n}").status_code for n in range(5)] == [401] * 4 + [429]
    assert sign_in(other, user.email, address=home).status_code == 201
    assert sign_in(other, user.email, address="192.0.2.2").status_code == 201
    assert sign_in(other, user.email, address="192.0.2.14").status_code == 429
    assert sign_in(other, user.email, "?", address="2001:db8::1").status_code == 429
    assert sign_in(other, user.email, address="2001:db8::2").status_code == 429

    assert [sign_in(api, user.email, "?", address=home).status_code for _ in range(5)] == [401] * 4 + [429]
    assert status(api, token, "POST", "/minutebook/me/password", password=PASSWORD, new_password="a new one") == 200


def test_the_last_tries_of_many_addresses_have_a_limit_too(api):
    user = new_user(api)
    at_once(lambda n: sign_in(api, user.email, "?", address=f"198.51.100.{n}"), *range(4 + 40))
    assert sign_in(api, user.email, address="192.0.2.3").status_code == 429


def test_right_passwords_at_once_are_not_taken_for_guesses(api):
    user = new_user(api)
    assert {answer.status_code for answer in at_once(lambda _: sign_in(api, user.email), *range(8))} == {201}


def test_sign_ins_and_changes_are_events_with_their_actor_and_sign_ins_stay_out_of_the_account(deployment, api):
    user = new_user(api)
    key = call(api, token_of(api, user), "POST", "/minutebook/keys", label="mine").json()
    api.http.patch(f"/minutebook/users/{user.id}", json={"role": "auditor"})
    api.http.delete(f"/minutebook/keys/{key['id']}")

    def trail(kind):
        found = entries(deployment, f"{kind}.{user.id}")
        return [(type(event).__name__, entry.envelope.actor.id) for entry in found for event in entry.events]

    assert trail("signins") == [("SignedIn", user.id)]
    assert trail("account") == [
        *[("AccountCreated", FIRST_ADMIN), ("PasswordSet", FIRST_ADMIN), ("KeyIssued", user.id)],
        *[("RoleChanged", FIRST_ADMIN), ("KeyRevoked", FIRST_ADMIN)],
    ]
    assert entries(deployment, f"account.{user.id}")[0].events[1].password_hash.startswith("$argon2id$")


def test_sign_up_is_closed_unless_turned_on_and_never_makes_an_admin(api, other):
    form = {"name": "admin", "email": f"{unique()}@example.org", "password": PASSWORD}

    assert status(api, "none", "POST", "/minutebook/signup", **form) == 403
    assert status(other, "none", "POST", "/minutebook/signup", **form | {"password": "short"}) == 400
    assert status(other, "none", "POST", "/minutebook/signup", **form | {"role": "admin"}) == 400
    token = call(other, "none", "POST", "/minutebook/signup", **form).json()["token"]

    assert call(api, token).json()["role"] == "user"
    assert api.get("/users/admin")["id"] == FIRST_ADMIN
    assert "1 MiB" in call(other, "none", "POST", "/minutebook/signup", name="x" * 2**20).text
