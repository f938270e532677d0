import csv
import io
from datetime import UTC, datetime, timedelta

import pytest

from minutebook_audit.integrity.signed_lines import check_lines
from minutebook_events.agenda import Agenda
from minutebook_events.chat.commands import AddMessages, Draft, RequestReply
from minutebook_events.envelope import Actor
from minutebook_events.options import Options
from minutebook_events.parts import Text
from tests.audit.office import lines_of, say, unique
from tests.support.upstream import script

HOSTILE = '=HYPERLINK("x")\n```\n# <script>\x1b[2J\x9b2J\x07\0 "a",b'


def looks_at(office, chat_id):
    acts = office.auditor.get("/audit/trail", chat=chat_id)["data"]
    return [
        (act["actor_name"], event["type"], event.get("reason"))
        for act in acts
        for event in act["events"]
        if act["actor_name"] != "admin"
    ]


def test_an_admin_reaches_nobody_elses_chat_by_any_route_that_takes_its_id(office):
    user, secret = office.user(), unique("secret")
    chat_id = user.post("/chats", title=secret)["id"]
    user.finished(user.send(secret, chat_id))
    paths = [
        path for path in office.admin.http.get("/minutebook/docs/openapi.json").json()["paths"] if "{chat_id}" in path
    ]
    asked = {"reason": "curious", "follow": "false"}

    answers = [office.admin.http.get(path.replace("{chat_id}", chat_id), params=asked) for path in paths]
    for path, selection in [
        ("exports", {"chat": chat_id}),
        ("exports", {"account": user.name}),
        ("audit/searches", {}),
    ]:
        answers.append(office.admin.http.post(f"/minutebook/{path}", json={"reason": "curious", **selection}))

    assert len(paths) > 5
    assert not any(answer.is_success or secret in answer.text for answer in answers)
    assert secret not in office.export(office.admin).text


def test_an_auditor_reads_a_deleted_chat_only_with_a_reason_and_each_look_is_an_event(office):
    user, secret = office.user(), unique("secret")
    chat_id = say(user, secret)
    user.http.delete(f"/minutebook/chats/{chat_id}").raise_for_status()
    unexplained = [
        office.auditor.http.get(f"/minutebook/audit/chats/{chat_id}", params={"reason": " "}),
        office.auditor.http.post("/minutebook/audit/searches", json={"text": secret}),
        office.auditor.http.post("/minutebook/exports", json={"chat": chat_id}),
    ]
    assert [(each.status_code, each.json()["error"]["param"]) for each in unexplained] == [(400, "reason")] * 3
    assert secret in office.export(user).text and looks_at(office, chat_id) == []

    (found,) = office.search(text=secret.upper())
    read = office.auditor.get(f"/audit/chats/{chat_id}", reason="case 8")
    office.export(chat=chat_id)

    assert (found["hidden"], found["snippet"], found["account"]) == (True, secret, user.name)
    assert read["messages"][0]["parts"][0]["text"] == secret
    events = [("ChatsExported", "case 7"), ("ChatSeen", "case 8"), ("ChatsSearched", "case 7")]
    assert looks_at(office, chat_id) == [(office.auditor.name, *event) for event in events]
    assert secret not in office.admin.http.get("/minutebook/audit/trail").text


def test_a_search_narrows_by_account_person_model_date_and_text_and_is_paged(office):
    user, word, today = office.user(), unique(), datetime.now(UTC).date()
    first = say(user, f"{word} 100% 猫", model="priced", safety_identifier="ada")
    second = say(user, f"{word} 100 dogs", user="bob")
    found = lambda **more: office.found(account=user.name, **more)  # noqa: E731

    assert (
        found(text=word)
        == found(since=str(today - timedelta(days=1)), until=str(today + timedelta(days=1)))
        == {first, second}
    )
    assert found(text="100%") == found(text=f"猫 {word}") == found(model="priced") == found(person="ADA") == {first}
    assert found(since=str(today + timedelta(days=2))) == found(until="2020-01-01") == found(model="\0") == set()
    page = office.json("search", word, "--limit", "1")
    rest = office.search(text=word, before=page["next"])
    assert [each["chat_id"] for each in page["data"] + rest] == [second, first]


def test_a_search_finds_what_was_edited_away_and_is_paged(office):
    user, word = office.user(), unique()
    sent = [user.send(f"{word} Straße", reply=False) for _ in range(2)]
    user.send(word, reply=False)
    for each in sent:
        path = f"/minutebook/chats/{each['chat_id']}/messages/{each['message_id']}"
        user.http.patch(path, json={"text": "Nothing."}).raise_for_status()
    sought = {"account": user.name, "text": f"STRASSE {word[2:]}"}

    page = office.auditor.post("/audit/searches", reason="case 7", limit=1, **sought)
    found = page["data"] + office.search(before=page["next"], **sought)

    assert office.found(thorough=False, **sought) == set()
    assert [(each["chat_id"], each["snippet"]) for each in found] == [
        (each["chat_id"], f"{word} Straße") for each in sent[::-1]
    ]


def test_while_the_log_is_damaged_the_host_still_looks_and_is_recorded_afterwards(office):
    secret, person = unique("secret"), unique("ada")
    chat_id = say(office.user(), secret, user=person)
    office.admin.get("/chats")
    office.deployment.projector.pause()
    (sound,) = office.sql("select mirrored_hash from position")[0]
    office.sql("update position set mirrored_hash = 'another'")
    try:
        looked = [office.command(*each) for each in (("replay", chat_id), ("export", chat_id, "--person", person))]
    finally:
        office.sql("update position set mirrored_hash = $1", sound)
        office.deployment.projector.wake()

    assert [(ran.status, secret in ran.output, "damaged" in ran.errors) for ran in looked] == [(0, True, True)] * 2
    assert looks_at(office, chat_id) == []
    events = [event for act in office.json("trail", chat_id)["data"] for event in act["events"]]
    assert [event["type"] for event in events] == ["ChatsExported", "ChatSeen"]
    assert all("took no writes" in event["reason"] for event in events)
    assert not list((office.deployment.folder / "looks").iterdir())


@pytest.mark.parametrize(
    "wrong", [{"since": "soon"}, {"until": "0001-01-01T00:00+05:00"}, {"limit": 0}, {"txet": "a"}, {"text": "a " * 33}]
)
def test_a_bad_search_names_its_fault(office, wrong):
    answer = office.auditor.http.post("/minutebook/audit/searches", json={"reason": "case 7", **wrong})

    assert (answer.status_code, answer.json()["error"]["param"]) == (400, *wrong)


def test_the_trail_shows_sign_ins_keys_and_roles_and_no_secret(office):
    login = {"email": f"{unique()}@example.org", "password": "a long password"}
    account_id = office.admin.post("/users", name="Eve", **login)["id"]
    office.admin.post("/sessions", **login)
    office.admin.http.patch(f"/minutebook/users/{account_id}", json={"role": "auditor"}).raise_for_status()
    office.admin.post("/keys", name=login["email"])

    answer = office.auditor.http.get("/minutebook/audit/trail", params={"account": login["email"]})

    names = [event["type"] for act in answer.json()["data"] for event in act["events"]]
    assert names == ["KeyIssued", "RoleChanged", "SignedIn", "AccountCreated", "PasswordSet"]
    assert "argon2" not in answer.text and "sha256" not in answer.text
    (line,) = office.command("trail", "--account", account_id, "--event", "rolechanged").output.splitlines()[1:]
    assert line.split()[2:] == ["admin", "RoleChanged", f"account.{account_id}", 'role="auditor"']
    assert office.user().http.get("/minutebook/audit/trail").status_code == 403


def test_an_export_verifies_with_the_public_key_until_a_word_is_changed(office, tmp_path):
    user, word = office.user(), unique()
    chats = [say(user, word), say(user, unique())]

    written = office.json("export", "--account", user.name, "-o", tmp_path / "export.jsonl")

    data = (tmp_path / "export.jsonl").read_bytes()
    about, *entries, signature = lines_of(data.decode())
    assert (written["bytes"], about["selection"]) == (len(data), {"account": user.name})
    assert [(line["subject"], line["number"]) for line in entries] == [
        (f"chat.{id}", n) for id in chats for n in (1, 2)
    ]
    assert check_lines(io.BytesIO(data), {signature["public_key"]}).intact
    assert not check_lines(io.BytesIO(data.replace(word.encode(), b"other")), {signature["public_key"]}).intact
    assert (tmp_path / "export.jsonl").stat().st_mode & 0o777 == 0o600
    assert office.command("export", "-o", tmp_path / "export.jsonl").status == 1


def test_what_a_guardrail_took_back_reaches_an_auditor_and_never_its_owner_even_once_deleted_or_rerun(office):
    user = office.user()
    chat_id, actor = user.post("/chats")["id"], Actor(kind="account", id=user.account_id)
    asked = AddMessages({"msg_1": Draft("user", (Text(text=script(deltas=["forbid", "den"])),))})
    guarded = RequestReply(
        "reply_1", unique("cmpl"), "plain", Options(), 0, agenda=Agenda(output_guardrails=("absent",))
    )
    office.on_log(lambda log: log.chats.execute(chat_id, actor, asked, guarded))
    assert user.finished({"chat_id": chat_id, "reply_id": "reply_1"})["reply"]["retraction"]

    assert office.auditor.post(f"/chats/{chat_id}/reruns", reason="case 7")["rerun"] == "forbidden"
    user.http.delete(f"/minutebook/chats/{chat_id}/messages/reply_1").raise_for_status()

    assert "forbidden" in office.export(chat=chat_id).text
    assert office.found(chat=chat_id, text="forbidden") == {chat_id}
    assert user.post("/searches", text="forbidden")["data"] == []
    reads = [user.http.get(f"/minutebook/chats/{chat_id}/{path}") for path in ("replay", "events?follow=false")]
    for own in (office.export(user), *reads):
        assert "ReplyRetracted" in own.text and "forbidden" not in own.text


def test_an_export_of_a_broken_chain_is_never_signed(office):
    chat_id = say(office.user(), "hello")
    office.admin.get("/chats")
    moved = "update entries set subject = $2 where sequence = (select min(sequence) from entries where subject = $1)"
    office.sql(moved, f"chat.{chat_id}", "aside")

    ran = office.command("export", chat_id)

    office.sql(moved, "aside", f"chat.{chat_id}")
    assert (ran.status, "damaged" in ran.errors, "signature" in ran.output) == (1, True, False)


def test_hostile_text_stays_text_in_spreadsheets_pages_and_terminals(office):
    user = office.user()
    chat_id = say(user, HOSTILE + "x" * 20_000, user="@person\x1b[1m")
    user.finished(user.send(script(deltas=["-2+3"]), chat_id))

    rows = list(csv.DictReader(io.StringIO(office.export(chat=chat_id, format="csv").content.decode("utf-8-sig"))))
    page = office.export(chat=chat_id, format="markdown").text
    commands = [("export", chat_id), ("search", "hyperlink"), ("search", "hyperlink", "--json"), ("usage",)]
    printed = [office.command(*each).output for each in commands]

    assert [row["event"] for row in rows[1:4]] == ["MessageAdded", "Continued", "CompletionEnded"]
    assert (rows[1]["text"][:3], rows[1]["person"][:2], rows[-1]["text"]) == ("'=H", "'@", "'-2+3")
    assert rows[1]["text"].count("x") + rows[2]["text"].count("x") == 20_001
    assert "````text\n=HYPERLINK" in page
    assert all("person" in text and not set("\x1b\x9b\x07\0") & set(text) for text in (page, str(rows), *printed))


def test_usage_is_by_day_person_and_model_and_a_user_sees_only_their_own(office):
    user, other = office.user(), office.user()
    for person, model in [("ada", "priced"), ("ada", "priced"), ("ada", "plain"), (None, "priced")]:
        say(user, script(words=5), model=model, user=person)
    say(other, "hello")

    rows = user.get("/usage")["data"]

    facts = [(row["person"], row["model"], row["completions"], row["output_tokens"], row["cost"]) for row in rows]
    assert facts == [(None, "priced", 1, 5, 0.02), ("ada", "plain", 1, 5, None), ("ada", "priced", 2, 10, 0.04)]
    assert office.json("usage", "--account", user.name, "--person", "ada", "--model", "priced")["data"] == rows[2:]
    assert user.get("/usage", until="2020-01-01")["data"] == []
    assert user.http.get("/minutebook/usage", params={"format": "csv"}).text.count("\n") == 4
    refused = [user.http.get("/minutebook/usage", params={"account": name}) for name in (other.name, "nobody")]
    assert [answer.status_code for answer in refused] == [403, 403]
