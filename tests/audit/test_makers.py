import pytest

from minutebook_audit.looks import PendingLooks
from minutebook_events.account import FIRST_ADMIN
from minutebook_events.audit.looks import ChatSeen
from minutebook_events.envelope import Actor
from minutebook_gateway.core.chats.maker_looks import AT_ONCE_IN_A_DAY
from tests.audit.support import say, unique
from tests.library.user import chat_line
from tests.support.api import Api

INPUT = {"content": [{"type": "input_text", "text": "Hi"}], "attachments": [], "inference_options": {}}


def signed_in(audit_stack, email, password):
    return Api(audit_stack.admin.url, audit_stack.admin.post("/sessions", email=email, password=password)["token"])


def changed(api, old, new):
    return Api(api.url, api.post("/me/password", password=old, new_password=new)["token"])


def new_owner(audit_stack):
    """Has changed the password that the admin gave."""
    email = f"{unique()}@example.org"
    made = audit_stack.admin.post("/users", name=unique(), email=email, password="first")
    owner = changed(signed_in(audit_stack, email, "first"), "first", "their own one")
    owner.email, owner.account_id = email, made["id"]
    return owner


def looks(audit_stack, **narrowed):
    acts = audit_stack.auditor.get("/audit/trail", **narrowed)["data"]
    return [(act["actor"]["id"], each["type"]) for act in acts for each in act["events"] if "Chat" in each["type"]]


def chatkit(api, type, **params):
    return api.http.post("/chatkit", json={"type": type, "params": params})


@pytest.fixture(scope="module")
def owner(audit_stack):
    owner = new_owner(audit_stack)
    owner.word = unique()
    native = owner.post("/chats", title=owner.word)["id"]
    owner.finished(sent := owner.send("Hello", native))
    file = owner.http.post(f"/minutebook/chats/{native}/files", files={"file": ("a.txt", b"A")}).json()["url"]
    response = owner.http.post("/v1/responses", json={"input": "Hello"})
    chatkit(owner, "threads.create", input=INPUT).raise_for_status()
    owner.ids = {
        "native": native,
        "reply": sent["reply_id"],
        "file": file.removeprefix("stored:"),
        "response": response.json()["id"],
        "responses": response.headers["x-chat-id"],
        "chatkit": chatkit(owner, "threads.list").json()["data"][0]["id"],
        "webui": owner.http.post("/api/v1/chats/new", json={"chat": {"title": owner.word}}).json()["id"],
    }
    return owner


READS = [
    ("native", "GET /minutebook/chats/{native}", None),
    ("native", "GET /minutebook/chats", None),
    ("native", "GET /minutebook/chats?search={word}", None),
    ("native", "GET /minutebook/chats/export", None),
    ("native", "GET /minutebook/chats/{native}/events?follow=false", None),
    ("native", "GET /minutebook/chats/{native}/files/{file}", None),
    ("native", "GET /minutebook/chats/{native}/replay", None),
    ("native", "GET /minutebook/chats/{native}/completions/{reply}/prompt", None),
    ("native", "POST /minutebook/chats/{native}/messages", {"content": "Say it all again"}),
    ("native", "POST /minutebook/chats/{native}/share", {}),
    ("native", "POST /minutebook/chats/{native}/clone", {}),
    ("native", "PATCH /minutebook/chats/{native}", {}),
    ("native", "POST /minutebook/searches", {}),
    ("native", "POST /minutebook/exports", {"chat": "{native}"}),
    ("responses", "GET /v1/responses/{response}", None),
    ("responses", "GET /v1/responses/{response}/input_items", None),
    ("responses", "POST /v1/responses", {"input": "Again", "previous_response_id": "{response}"}),
    ("chatkit", "POST /chatkit", {"type": "threads.list", "params": {}}),
    ("chatkit", "POST /chatkit", {"type": "threads.get_by_id", "params": {"thread_id": "{chatkit}"}}),
    ("webui", "GET /api/v1/chats/{webui}", None),
    ("webui", "GET /api/v1/chats/all", None),
    ("webui", "GET /api/v1/chats/search?text={word}", None),
]


def filled(value, ids):
    if isinstance(value, dict):
        return {name: filled(each, ids) for name, each in value.items()}
    return value and value.format(**ids)


@pytest.mark.parametrize(("door", "route", "body"), READS, ids=[route for _, route, _ in READS])
def test_a_read_with_a_key_from_an_admin_is_the_admins_look_and_the_owners_own_is_none(
    audit_stack, owner, door, route, body
):
    key, ids = audit_stack.admin.post("/keys", name=owner.email), owner.ids | {"word": owner.word}
    request = filled(route, ids).split()
    before = looks(audit_stack, chat=ids[door])

    owner.http.request(*request, json=filled(body, ids)).raise_for_status()
    assert looks(audit_stack, chat=ids[door]) == before
    Api(owner.url, key["key"]).http.request(*request, json=filled(body, ids)).raise_for_status()

    newest = audit_stack.auditor.get("/audit/trail", chat=ids[door])["data"][0]
    assert (newest["actor"]["id"], newest["actor"]["key_id"], key["maker"]) == (FIRST_ADMIN, key["id"], FIRST_ADMIN)


def test_a_reset_password_and_what_is_made_with_it_leave_looks_and_changing_it_frees_only_newer_chats(audit_stack):
    owner = new_owner(audit_stack)
    old = [say(owner, "Hello") for _ in range(3)]
    own_key = Api(owner.url, owner.http.post("/api/v1/auths/api_key").json()["api_key"])
    audit_stack.admin.http.patch(f"/minutebook/users/{owner.email}", json={"password": "reset"}).raise_for_status()

    (session := signed_in(audit_stack, owner.email, "reset")).get(f"/chats/{old[0]}")
    assert session.http.get("/api/v1/auths/api_key").status_code == 409
    Api(owner.url, session.post("/keys")["key"]).get(f"/chats/{old[1]}")
    new = say(session, "Hello")
    session = changed(session, "reset", "changed by anyone")
    for chat_id in (old[2], old[2], new):
        session.get(f"/chats/{chat_id}")

    assert [looks(audit_stack, chat=id) for id in (*old, new)] == [[(FIRST_ADMIN, "ChatSeen")]] * 3 + [[]]
    acts = audit_stack.auditor.get("/audit/trail", account=owner.email, event="PasswordSet")["data"]
    assert (acts[0]["actor"]["id"], acts[0]["maker"]) == (owner.account_id, FIRST_ADMIN)
    changed(own_key, "changed by anyone", "surely their own").get("/chats")
    assert len(looks(audit_stack, account=owner.email)) == 3


def test_a_token_that_was_minted_with_a_new_key_looks_at_its_users_older_threads(audit_stack):
    site = audit_stack.user()
    chatkit(Api(site.url, site.post("/tokens", user="visitor")["token"]), "threads.create", input=INPUT)
    (chat_id,) = (found["chat_id"] for found in audit_stack.search(account=site.name))
    token = audit_stack.admin.as_user(site.name).post("/tokens", user="visitor")["token"]

    chatkit(Api(site.url, token), "threads.get_by_id", thread_id=chat_id).raise_for_status()

    assert looks(audit_stack, chat=chat_id)[0] == (FIRST_ADMIN, "ChatSeen")


def test_an_application_that_reads_back_what_it_began_leaves_few_entries_which_name_every_chat(audit_stack):
    application = audit_stack.user()
    say(application, "A stateless call is no read")
    application.http.post("/minutebook/chats/import", json=chat_line("Nor is an import", "Hi")).raise_for_status()
    assert looks(audit_stack, account=application.name) == []

    chat_ids = [application.post("/chats")["id"] for _ in range(4 * AT_ONCE_IN_A_DAY)]
    for chat_id in chat_ids * 2:
        application.get(f"/chats/{chat_id}")

    kinds = ["ChatsSeen", *["ChatSeen"] * AT_ONCE_IN_A_DAY]
    assert looks(audit_stack, account=application.name) == [(FIRST_ADMIN, kind) for kind in kinds]
    assert looks(audit_stack, chat=chat_ids[-1]) == [(FIRST_ADMIN, "ChatsSeen")]


def test_a_look_that_waited_for_the_log_is_recorded_by_the_gateway(audit_stack):
    look = ChatSeen(chat_id=(chat_id := unique("chat_")), owner="acct_any", how="read")
    (pending_looks := PendingLooks(audit_stack.deployment.folder)).save_for_later(
        Actor(kind="account", id=FIRST_ADMIN), look
    )

    assert (looks(audit_stack, chat=chat_id), pending_looks.waiting()) == ([(FIRST_ADMIN, "ChatSeen")], [])


def test_a_gateway_that_stops_records_what_it_had_gathered(audit_stack):
    gateway = audit_stack.deployment.add("gateway")
    application = Api(gateway.api.url, audit_stack.user().key)
    for _ in range(AT_ONCE_IN_A_DAY + 1):
        application.get(f"/chats/{(chat_id := application.post('/chats')['id'])}")
    assert looks(audit_stack, chat=chat_id) == []

    gateway.terminate()
    gateway.wait()

    assert looks(audit_stack, chat=chat_id) == [(FIRST_ADMIN, "ChatsSeen")]
