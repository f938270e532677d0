import json
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import httpx
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from minutebook_log.nats.stream import Stream
from tests.audit.support import unique
from tests.security.support import events_from, facts, member, visitor
from tests.support.waiting import wait_until


def test_failed_passwords_name_the_account_and_nothing_that_was_typed(admin, deployment):
    email, stranger = f"{unique()}@example.org", visitor(admin)
    ada = admin.post("/users", name="Ada", email=email, password="the right one")["id"]
    for path, typed in (
        ("/minutebook/sessions", "hunter2@the-wrong.field"),
        ("/minutebook/sessions", email),
        ("/api/v1/auths/signin", email),
        ("/minutebook/sessions", email),
    ):
        assert stranger.http.post(path, json={"email": typed, "password": "hunter3"}).is_client_error
    assert facts(events_from(admin, stranger), "type", "method", "reason", "account_id", "route") == [
        ("SignInFailed", "password", "unknown_account", None, "POST /minutebook/sessions"),
        ("SignInFailed", "password", "wrong_password", ada, "POST /minutebook/sessions"),
        ("SignInFailed", "password", "wrong_password", ada, "POST /api/v1/auths/signin"),
        ("SignInFailed", "password", "throttled", ada, "POST /minutebook/sessions"),
    ]
    assert "hunter" not in json.dumps(admin.get("/audit/trail"))
    assert stranger.address not in deployment.logs()


def test_a_bad_key_is_recorded_on_every_door_and_a_missing_one_is_not(admin):
    stranger = visitor(admin, "not-a-key")
    routes = ["POST /v1/chat/completions", "POST /v1/messages", "POST /v1/responses", "POST /v1/embeddings"]
    routes += ["POST /chatkit", "GET /api/models", "GET /scim/v2/Users", "GET /minutebook/me"]
    for route in routes:
        assert stranger.http.request(*route.split()).status_code == 401
    assert stranger.http.get("/v1/models", headers={"authorization": ""}).status_code == 401
    headers = {"authorization": "Bearer not-a-key", "x-forwarded-for": stranger.address}
    with pytest.raises(InvalidStatus):
        connect(f"{admin.url.replace('http', 'ws')}/v1/responses", additional_headers=headers, proxy=None)
    assert stranger.http.post("/minutebook/terminal/keys", json={"code": "a", "verifier": "b"}).status_code == 401
    assert facts(events_from(admin, stranger), "method", "reason", "route", "count") == [
        *(("key", "unknown_key", route, 1) for route in (*routes, "GET /v1/responses")),
        ("terminal", "refused", "POST /minutebook/terminal/keys", 1),
    ]


def test_a_dead_key_is_recorded_with_its_owner(admin):
    expired, revoked, deactivated = member(admin, expires_in=1), member(admin), member(admin)
    admin.http.delete(f"/minutebook/keys/{revoked.key_id}").raise_for_status()
    admin.http.patch(f"/minutebook/users/{deactivated.id}", json={"active": False}).raise_for_status()
    for reason, api in {"revoked": revoked, "deactivated": deactivated, "expired": expired}.items():
        wait_until(lambda api=api: api.http.get("/v1/models").status_code == 401)
        assert facts(events_from(admin, api), "reason", "account_id", "key_id") == [(reason, api.id, api.key_id)]


def test_refused_requests_say_who_and_why_without_content(admin):
    ada = member(admin, models=["open"], limits={"requests_per_minute": 1})
    assert ada.http.get("/minutebook/users").status_code == 403
    assert ada.complete("private words", model="reserved").status_code == 404
    assert ada.complete("private words 4111-1111", model="open").status_code == 400
    assert ada.complete("private words", model="open").status_code == 429
    entries = admin.get("/audit/trail", account=ada.id, event="RequestRefused")["data"][::-1]
    assert facts((entry["events"][0] for entry in entries), "reason", "detail", "key_id") == [
        ("forbidden", None, ada.key_id),
        ("model_not_allowed", "reserved", ada.key_id),
        ("guardrail", "cards", ada.key_id),
        ("quota", "requests_per_minute", ada.key_id),
    ]
    assert set(facts(entries, "actor_name", "account_name", "address")) == {(ada.name, ada.name, ada.address)}
    assert "private" not in json.dumps(entries)


def test_changes_and_looks_show_an_address_that_is_encrypted_and_goes_with_its_account(admin, deployment):
    boss, auditor, ada = member(admin, "admin"), member(admin, "auditor"), member(admin)
    boss.post("/groups", name=unique(), members=[ada.id])
    boss.post("/keys", name=unique())
    auditor.post("/audit/searches", reason="case 7", account=ada.id)
    assert {"GroupCreated", "GroupsJoined", "KeyIssued"} <= {event["type"] for event in events_from(admin, boss)}
    assert facts(events_from(admin, auditor), "type") == [("ChatsSearched",)]
    assert b"203.0.113" not in deployment.on_log(lambda log: Stream(log.bus, "record").last("audit.*")).data
    admin.post("/erasures", account=auditor.id)
    assert events_from(admin, auditor) == []


def test_a_forwarded_address_counts_only_from_a_trusted_proxy_and_only_if_it_is_one(admin):
    ada, bob = member(admin), member(admin)
    with httpx.Client(transport=httpx.HTTPTransport(local_address="127.0.0.9"), headers=ada.http.headers) as direct:
        direct.get(f"{admin.url}/minutebook/users")
    bob.http.get("/minutebook/users", headers={"x-forwarded-for": "<script>"})
    for api, address in ((ada, "127.0.0.9"), (bob, None)):
        assert facts(admin.get("/audit/trail", account=api.id, event="RequestRefused")["data"], "address") == [
            (address,)
        ]


def test_a_gateway_records_its_changed_config_at_start_and_its_sums_at_the_end(admin, deployment):
    gateway = deployment.add("gateway", MINUTEBOOK_MONITORING__METRICS_KEY="a-secret-of-16-letters")
    stranger = visitor(gateway.api)
    for _ in range(30):
        stranger.http.get("/v1/models")
    gateway.terminate()
    gateway.wait()
    counts = [event["count"] for event in events_from(admin, stranger)]
    assert sum(counts) == 30
    assert len(counts) <= 4
    [changed] = admin.get("/audit/trail", event="ConfigChanged")["data"]
    assert changed["events"] == [{"type": "ConfigChanged", "settings": ["monitoring.metrics_key"]}]


@pytest.mark.long
def test_a_key_that_expires_during_a_request_is_recorded_as_expired(admin):
    api = member(admin, expires_in=2)
    with closing(HTTPConnection(urlsplit(admin.url).netloc, timeout=30)) as connection:
        headers = {"authorization": f"Bearer {api.key}", "x-forwarded-for": api.address, "content-length": "9"}
        connection.request("POST", "/v1/chat/completions", b"{", headers)

        assert connection.getresponse().status == 401
    assert facts(events_from(admin, api), "reason", "key_id") == [("expired", api.key_id)]
