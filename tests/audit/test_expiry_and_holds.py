import json

from minutebook_events.account import FIRST_ADMIN
from tests.audit.support import say, unique


def tombstone(audit_stack, chat_id):
    return audit_stack.search(chat=chat_id)[0]["tombstone"]


def deleted(user, chat_id):
    user.http.delete(f"/minutebook/chats/{chat_id}").raise_for_status()
    return chat_id


def test_an_age_that_no_policy_has_is_an_erasure_by_whoever_gave_it(audit_stack):
    user = audit_stack.user()
    chat_id = deleted(user, say(user, "Hello"))

    expired = audit_stack.admin.post("/expiries", hidden_days=1e-9)

    assert expired["early"] == expired["chats"] >= 1
    stone = tombstone(audit_stack, chat_id)
    assert (stone["cause"], stone["actor"]["id"]) == ("request", FIRST_ADMIN)
    assert "retention period" not in stone["reason"] and "by hand" in stone["reason"]
    assert audit_stack.auditor.get("/audit/trail", chat=chat_id, event="Erased")["data"][0]["actor_name"] == "admin"


def test_each_tombstone_says_whether_the_policy_called_for_it(audit_stack):
    audit_stack.admin.post("/expiries", hidden_days=1e-9)
    user = audit_stack.user()
    due, early = deleted(user, user.post("/chats")["id"]), deleted(user, say(user, "Hello"))
    policy = {"MINUTEBOOK_RETENTION__DOOR_DAYS": '{"native": 1e-9, "openai": 30}'}

    asked = "expire", "--hidden-days", "1e-9", "--reason", "ticket 9", "--json"
    planned, done = (json.loads(audit_stack.command(*asked, flag, **policy).output) for flag in ("--dry-run", "--yes"))

    assert [(each["chats"], each["early"]) for each in (planned, done)] == [(2, 1)] * 2
    assert [(stone["cause"], stone["reason"]) for stone in (tombstone(audit_stack, id) for id in (due, early))] == [
        ("retention", "It was past its retention period."),
        ("request", "ticket 9"),
    ]


def test_a_hold_shows_its_name_and_how_many_chats_it_covers_now(audit_stack):
    user, person, mistyped = audit_stack.user(), unique("Grace"), unique("Garce")
    chat_id = say(user, "Hello", user=person)
    say(user, "Hello")
    targets = [{"person": mistyped}, {"person": person, "account": user.name}, {"person": user.name}, {"chat": chat_id}]

    placed = [audit_stack.auditor.post("/holds", reason="case 7", **target) for target in targets]

    names = [mistyped, f"{person} of {user.name}", user.name, chat_id]
    assert [(hold["name"], hold["chats"]) for hold in placed] == list(zip(names, [0, 1, 2, 1], strict=True))
    assert person not in str(audit_stack.auditor.get("/audit/trail", event="HoldPlaced"))
    say(audit_stack.user(), "Hello", user=mistyped.upper())
    (row,) = (line for line in audit_stack.command("hold", "list").output.splitlines() if placed[0]["id"] in line)
    assert row.split()[1:3] == [mistyped, "1"]
    for hold in placed:
        audit_stack.release(hold["id"])


def test_an_export_of_a_mistyped_name_is_refused_and_a_search_says_why_it_found_nothing(audit_stack):
    say(audit_stack.user(), "Hello", user=(person := unique()))
    for field in ("person", "model"):
        asked = {"reason": "case 7", field: unique()}
        export = audit_stack.auditor.http.post("/minutebook/exports", json=asked)
        assert (export.status_code, export.json()["error"]["param"]) == (404, field)
        assert field in audit_stack.auditor.post("/audit/searches", **asked)["notice"]
    assert audit_stack.auditor.post("/audit/searches", reason="case 7", person=person, text=unique())["notice"] is None
    assert audit_stack.user().post("/searches", person=person)["notice"] == "No chat names that person."
