import asyncio
import json
from base64 import b64encode
from datetime import UTC, datetime, timedelta

import pytest

from minutebook_audit.custody.eraser import new_order
from minutebook_audit.desk import new_id
from minutebook_events.audit.custody import CUSTODY, ORDERS_BETWEEN_SUMS, ErasureFinished, Scope, decide, evolve
from minutebook_events.audit.erasure import Erased
from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal
from minutebook_log.bodies import Bodies
from minutebook_log.files import StoredFile
from minutebook_log.record import Subjects
from tests.audit.office import lines_of, say, unique
from tests.support.api import Api, ended, frames, take_until
from tests.support.upstream import script
from tests.support.waiting import wait_until

HOST = Actor(kind="host", id="operator")


def upload(api):
    return api.http.post("/chatkit/files", files={"file": ("a.png", b"pixels", "image/png")}).raise_for_status().json()


async def object_names(log):
    return [name async for page in Bodies(log.bus).names() for name in page]


def test_an_erased_chat_is_in_no_api_no_row_and_no_file(office):
    user, secret, kept = office.user(), unique("secret"), unique("kept")
    other = say(user, kept)
    response = user.http.post("/v1/responses", json={"input": script(deltas=[secret]), "metadata": {"a": secret}})
    chat_id, response_id = response.raise_for_status().headers["x-chat-id"], response.json()["id"]
    user.finished(user.send(f"{secret} " + "long " * 60_000, chat_id))
    user.http.patch(f"/minutebook/chats/{chat_id}", json={"title": secret}).raise_for_status()
    share = user.http.post(f"/api/v1/chats/{user.post('/chats', title=secret)['id']}/share").raise_for_status().json()
    office.on_log(lambda log: log.files.put(f"chat.{chat_id}", StoredFile("text/plain", secret.encode())))
    key, objects = office.key_of(f"chat.{chat_id}"), office.on_log(object_names)
    assert office.files_holding(key) and office.tables_holding(key) == {"content_keys"}
    assert {"texts", "messages"} <= office.tables_holding(secret)
    assert secret in user.http.get(f"/api/v1/chats/share/{share['share_id']}").text

    erased = office.json("erase", chat_id, "--yes", "--reason", "ticket 12")
    office.erase(chat=share["id"])

    assert (erased["chats"], erased["tombstone"]["reason"]) == (1, "ticket 12")
    assert erased["tombstone"]["actor"]["kind"] == "host"
    assert not office.files_holding(key) | office.files_holding(b64encode(key)) | office.files_holding(secret)
    assert not office.tables_holding(key) | office.tables_holding(secret)
    gone = (f"/minutebook/chats/{chat_id}", f"/minutebook/chats/{chat_id}/events", f"/v1/responses/{response_id}")
    assert [user.http.get(path).status_code for path in gone] == [404] * 3
    answers = [
        user.http.get(f"/api/v1/chats/share/{share['share_id']}"),
        user.http.get("/api/v1/chats/all"),
        user.http.get("/minutebook/chats"),
        user.http.get(f"/minutebook/chats/{chat_id}/replay"),
        *(office.export(user, format=format) for format in ("jsonl", "csv", "markdown")),
    ]
    assert not any(secret in answer.text for answer in answers)
    assert all("ticket 12" in answer.text for answer in answers[3:])
    assert office.found(text=secret) == set() and office.found(text=kept) == {other}
    (file,) = set(objects) - set(office.on_log(object_names))
    assert file.startswith(f"chat.{chat_id}/")
    assert "erased already" in office.command("erase", chat_id, "--yes").output


def test_nothing_is_erased_without_a_yes_or_by_anyone_but_an_admin(office):
    user = office.user()
    chat_id = say(user, "hello")

    unsure = office.command("erase", chat_id)
    refused = [api.http.post("/minutebook/erasures", json={"chat": chat_id}) for api in (user, office.auditor)]

    assert (unsure.status, unsure.output) == (1, "Would erase 1 chat.\n")
    assert [answer.status_code for answer in refused] == [403, 403]
    assert office.erase(chat=chat_id, dry_run=True)["chats"] == 1
    assert user.get(f"/chats/{chat_id}")["messages"]


@pytest.mark.parametrize(
    ("target", "status"),
    [
        ({}, 400),
        ({"chat": "chat_1", "person": "ada"}, 400),
        ({"account": "admin", "persn": "ada"}, 400),
        ({"account": "admin", "person": " "}, 400),
        ({"person": "admin"}, 400),
        ({"chat": "chat_1", "reason": "x" * 1001}, 400),
        ({"chat": "chat.>"}, 404),
        ({"chat": "chat_\0"}, 404),
        ({"account": "nobody\0"}, 404),
        ({"person": "nobody\0"}, 404),
    ],
)
def test_an_unclear_erasure_is_refused(office, target, status):
    assert office.try_to_erase(**target).status_code == status


def test_an_erased_chat_takes_nothing_more_and_a_retry_does_not_make_it_again(office):
    user, secret = office.user(), unique("secret")
    chat_id = say(user, secret, headers={"idempotency-key": "once"})

    office.erase(chat=chat_id)

    assert user.complete(secret, headers={"idempotency-key": "once"}).status_code == 404
    assert user.http.post(f"/minutebook/chats/{chat_id}/messages", json={"content": "more"}).status_code == 404
    with pytest.raises(Refusal, match="erased"):
        office.on_log(lambda log: log.files.put(f"chat.{chat_id}", StoredFile("text/plain", b"late")))
    assert not office.tables_holding(secret)


def test_erasing_a_running_reply_stops_it_ends_its_streams_and_counts_its_usage(office, upstream):
    user, prompt = office.user(), script(words=50, hold=5)
    with user.streaming(prompt) as response:
        chat_id, stream = response.headers["x-chat-id"], frames(response)
        take_until(stream, lambda seen: "w4" in json.dumps(seen[-1].data))
        with user.events(chat_id) as events:
            take_until(events, lambda seen: seen[-1].event == "TextDelta")

            office.erase(chat=chat_id)

            assert "erased" in list(events)[-1].data["error"]["message"]
        assert "erased" in json.dumps([frame.data for frame in stream])
    wait_until(lambda: not upstream.connections(prompt) and not any(office.deployment.running().values()))
    assert not office.sql("select from active_replies where chat_id = $1", chat_id)
    (spent,) = user.get("/usage")["data"]
    assert spent["completions"] == 1 and spent["output_tokens"] > 0


def test_erasing_a_reply_that_waits_for_the_user_leaves_nothing_active(office):
    user, questions = office.user(), {"questions": [{"question": "Which?", "options": ["a", "b"]}]}
    call = {"index": 0, "id": "call_1", "function": {"name": "ask_user", "arguments": json.dumps(questions)}}
    sent = user.send(script(deltas=[{"tool_calls": [call]}], finish="tool_calls"), tool_ids=["ask_user"])
    with user.events(sent["chat_id"]) as events:
        assert not ended(take_until(events, lambda seen: seen[-1].event == "InputRequested" or ended(seen)))

        office.erase(chat=sent["chat_id"])

        assert list(events)[-1].event == "error"
    assert not office.sql("select from active_replies where chat_id = $1", sent["chat_id"])


@pytest.mark.parametrize("died_after", ["order", "tombstone", "person's order"])
def test_an_erasure_whose_process_died_is_finished_by_the_projector(office, died_after):
    user, secret = office.user(), unique("secret")
    chat_id = say(user, secret)
    key = office.key_of(f"chat.{chat_id}")

    async def begin(log):
        named = (
            {"all_of": Scope(account_id=user.account_id)}
            if "person" in died_after
            else {"scopes": (Scope(chat_id=chat_id),)}
        )
        order = new_order(HOST, "request", "ticket 3").model_copy(update=named)
        await log.erasures.custody.execute(CUSTODY, HOST, order)
        if died_after == "tombstone":
            await log.chats.bury(chat_id, HOST, Erased(**dict(order)), await log.chats.load(chat_id))

    office.on_log(begin)

    wait_until(lambda: not office.on_log(lambda log: log.erasures.custody.load(CUSTODY)).state.orders)
    assert not office.files_holding(key) | office.tables_holding(key) | office.tables_holding(secret)
    assert office.search(chat=chat_id)[0]["tombstone"]["actor"]["id"] == "operator"


def test_a_process_drops_an_erased_key_even_from_the_hands_of_a_reader(office):
    user = office.user()
    chat_id = say(user, "hello")

    async def hear_of_it(log):
        await log.prepare()
        news = asyncio.Queue()
        log.erasures.on(news.put_nowait)
        key = await log.keys.get(f"chat.{chat_id}")
        await asyncio.to_thread(office.erase, chat=chat_id)
        return key, await news.get()

    key, finished = office.on_log(hear_of_it)

    assert (finished.chat_ids, finished.owners, key.secret) == ({chat_id}, {user.account_id}, b"")
    with pytest.raises(Refusal, match="erased"):
        key.seal(b"more", b"")


def test_copies_are_listed_through_erased_ones_and_can_go_too(office):
    user, secret = office.user(), unique("secret")
    original = say(user, secret)
    clone = user.post(f"/chats/{original}/clone")["id"]
    grandchild = user.post(f"/chats/{clone}/clone")["id"]
    office.erase(chat=clone)

    assert [copy["chat_id"] for copy in office.erase(chat=original)["copies"]] == [grandchild]
    assert office.found(text=secret) == {grandchild}
    assert office.erase(chat=original, copies=True)["chats"] == 1
    assert not office.tables_holding(secret)


def test_a_rerun_goes_with_its_chat_unasked(office):
    secret = unique("secret")
    chat_id = say(office.user(), secret)
    rerun = office.auditor.post(f"/chats/{chat_id}/reruns", reason="case 7")["chat_id"]
    assert office.found(text=secret) == {chat_id, rerun}

    assert office.erase(chat=chat_id)["copies"] == []

    assert not office.tables_holding(secret)


def test_erasing_an_account_takes_its_name_keys_and_folders_and_keeps_its_totals(office):
    email, secret = f"{unique('ada')}@example.org", unique("secret")
    account_id = office.admin.post("/users", name="Ada", email=email, password="a long password")["id"]
    user = Api(office.admin.url, office.admin.post("/sessions", email=email, password="a long password")["token"])
    say(user, script(words=3, note=secret), model="priced")
    user.post("/folders", name=secret)
    keys = [office.key_of(f"{kind}.{account_id}") for kind in ("account", "folders")]
    (before,) = office.admin.get("/usage", account=email)["data"]

    erased = office.erase(account=email.upper())

    assert (erased["chats"], erased["account_id"]) == (1, account_id)
    wait_until(lambda: user.http.get("/minutebook/chats").status_code == 401)
    assert not any(office.files_holding(each) | office.tables_holding(each) for each in (*keys, secret, email))
    assert (before["account"], before["cost"]) == (email, pytest.approx(0.016))
    assert office.admin.get("/usage", account=account_id)["data"] == [before | {"account": None}]
    assert email not in office.auditor.http.get("/minutebook/audit/trail").text
    assert office.admin.post("/users", name="Ada", email=email, password="a long password")["id"] != account_id


def test_erasing_a_person_behind_a_key_spares_the_others_and_leaves_totals_with_no_name(office):
    proxy, ada, bob = office.user(), unique("Ada"), unique("bob")
    chats = [say(proxy, unique(), user=person) for person in (ada, ada.upper(), bob)]
    assert office.found(person=ada.lower()) == set(chats[:2])
    before = proxy.get("/usage", person=ada)["data"]

    assert office.json("erase", "--person", ada, "--yes")["chats"] == 2

    assert office.found(account=proxy.name) == {chats[2]}
    assert (before[0]["person"].lower(), before[0]["completions"]) == (ada.lower(), 2)
    assert proxy.get("/usage", person=ada)["data"] == [before[0] | {"person": None}]
    assert not office.tables_holding(ada)
    assert ada.lower() not in office.auditor.http.get("/minutebook/audit/trail").text.lower()


@pytest.mark.parametrize(("target", "gone"), [("chat", [True, False]), ("person", [True] * 2), ("account", [True] * 2)])
def test_an_upload_goes_with_the_chat_that_it_was_sent_to_or_with_its_owner(office, target, gone):
    site, person = office.user(), unique("visitor")
    token = Api(site.url, site.post("/tokens", user=person)["token"])
    sent, unsent = (upload(token) for _ in range(2))
    message = {
        "content": [{"type": "input_text", "text": "hello"}],
        "attachments": [sent["id"]],
        "inference_options": {},
    }
    token.http.post("/chatkit", json={"type": "threads.create", "params": {"input": message}}).raise_for_status()
    keys = [office.key_of(f"attachment.{each['id']}") for each in (sent, unsent)]
    (chat_id,) = office.found(person=person)

    office.erase(**{target: {"chat": chat_id, "person": person, "account": site.name}[target]})

    assert [not office.files_holding(key) | office.tables_holding(key) for key in keys] == gone
    assert [not token.http.get(each["preview_url"]).is_success for each in (sent, unsent)] == gone
    assert [f"attachment.{each['id']}" not in str(office.on_log(object_names)) for each in (sent, unsent)] == gone
    assert target == "account" or upload(token)


@pytest.mark.parametrize("held", ["chat", "account", "person", "namesake"])
def test_a_hold_blocks_every_erasure_that_touches_it_until_it_is_released(office, held):
    user, person = office.user(), unique("person")
    early = {"account": {"account": user.name}, "person": {"person": person}, "namesake": {"person": user.name}}
    hold_id = office.hold(**early[held]) if held in early else None
    chat_id, free = say(user, "hello", user=person), say(user, "another")
    hold_id = hold_id or office.hold(chat=chat_id)

    refusals = [office.try_to_erase(**each) for each in ({"chat": chat_id}, {"account": user.name}, {"person": person})]

    assert [(each.status_code, hold_id in each.text) for each in refusals] == [(409, True)] * 3
    assert office.found(account=user.name) == {chat_id, free}
    office.release(hold_id)
    assert office.erase(account=user.name)["chats"] == 2


def test_holds_are_placed_listed_and_released_on_the_host_and_by_auditors_alone(office):
    user = office.user()
    chat_id = say(user, "hello")

    hold_id = office.json("hold", chat_id, "--reason", "case \x1b[2J9")["id"]

    assert office.command("erase", chat_id, "--yes").status == 1
    assert f"{hold_id}  {chat_id}" in (listed := office.command("hold", "list").output) and "\x1b" not in listed
    assert [hold["reason"] for hold in office.admin.get("/holds")["data"]] == [""]
    assert office.admin.http.delete(f"/minutebook/holds/{hold_id}").status_code == 403
    assert office.admin.http.post("/minutebook/holds", json={"chat": chat_id, "reason": "x"}).status_code == 403
    assert user.http.get("/minutebook/holds").status_code == 403
    assert office.command("hold", "release", chat_id).status == 0
    assert office.erase(chat=chat_id)["chats"] == 1
    assert "erased" in office.command("hold", chat_id).errors


async def test_of_a_hold_and_an_erasure_that_race_exactly_one_succeeds(office):
    user = office.user()
    for delay in (0, 0.005, 0.01, 0.02, 0.04):
        chat_id = say(user, unique())

        async def hold(chat_id=chat_id, delay=delay):
            await asyncio.sleep(delay)
            body = {"chat": chat_id, "reason": "case 7"}
            return await asyncio.to_thread(office.auditor.http.post, "/minutebook/holds", json=body)

        held, erased = await asyncio.gather(hold(), asyncio.to_thread(office.try_to_erase, chat=chat_id))

        assert (held.status_code, erased.status_code) in ((201, 409), (404, 200))
        assert user.http.get(f"/minutebook/chats/{chat_id}").is_success == held.is_success
        if held.is_success:
            office.release(held.json()["id"])
    assert office.admin.get("/holds")["data"] == []


def test_expiry_takes_old_chats_but_not_held_or_young_ones_and_a_dry_run_takes_none(office):
    user = office.user()
    old, held, shown = (say(user, unique()) for _ in range(3))
    for chat_id in (old, held):
        user.http.delete(f"/minutebook/chats/{chat_id}").raise_for_status()
    hold_id = office.hold(chat=held)

    assert office.admin.post("/expiries", days=1)["chats"] == 0
    planned = office.json("expire", "--hidden-days", "1e-9", "--dry-run")
    assert (planned["chat_ids"], planned["held"]) == ([old], 1)
    assert office.found(account=user.name) == {old, held, shown}
    streamed = {"json": {"hidden_days": 1e-9}, "headers": {"accept": "text/event-stream"}}
    *_, progress, result = frames(office.admin.http.post("/minutebook/expiries", **streamed))

    assert (progress.data, result.data["chats"], result.data["held"]) == ({"done": 2, "total": 2}, 1, 1)
    assert office.found(account=user.name) == {held, shown}
    assert office.search(chat=old)[0]["tombstone"]["cause"] == "request"
    assert office.admin.http.post("/minutebook/expiries", json={}).status_code == 400
    office.release(hold_id)


def test_a_projector_enforces_the_configured_policy_by_itself(office):
    user = office.user()
    stateless, native = say(user, unique()), user.post("/chats")["id"]
    door = office.search(chat=stateless)[0]["door"]

    projector = office.deployment.add("projector", MINUTEBOOK_RETENTION__DOOR_DAYS=json.dumps({door: 1e-9}))
    wait_until(lambda: office.is_erased(stateless))
    projector.crash()

    assert office.found(account=user.name) == {native}
    wait_until(lambda: not office.on_log(lambda log: log.erasures.custody.load(CUSTODY)).state.orders)


def test_a_list_of_erasures_is_applied_again_to_what_has_come_back(office, tmp_path):
    user, leaver = office.user(), office.user()
    erased, back, kept = (say(user, unique()) for _ in range(3))
    office.erase(chat=erased, reason="ticket 5")
    listed = lines_of(office.command("erasures", "list").output)
    revived = [listed[-1] | {"subject": each} for each in (f"chat.{back}", f"account.{leaver.account_id}", "chat.x")]
    good = "\ufeff" + "".join(json.dumps(line) + "\r\n" for line in listed + revived)
    (tmp_path / "good").write_text(good)

    refused = office.admin.http.post("/minutebook/erasures/apply", content=good + "{")
    assert (refused.status_code, office.is_erased(back)) == (400, False)
    applied = office.json("erasures", "apply", tmp_path / "good", "--yes")

    assert listed[-1]["subject"] == f"chat.{erased}"
    assert (applied["chats"], applied["accounts"]) == (1, 1)
    assert office.found(account=user.name) == {kept}
    assert [office.search(chat=back)[0]["tombstone"][name] for name in ("cause", "reason")] == ["restore", "ticket 5"]


def test_a_new_process_reads_the_holds_from_their_last_sum_and_not_from_the_start(office):
    hold_id = office.hold(person=unique())

    async def erase_much(log):
        for _ in range(ORDERS_BETWEEN_SUMS):
            order = new_order(HOST, "request", "").model_copy(update={"scopes": (Scope(chat_id="chat_none"),)})
            await log.erasures.custody.execute(CUSTODY, HOST, order, ErasureFinished(erasure_id=order.erasure_id))
        return await log.erasures.custody.load(CUSTODY)

    from_the_start = office.on_log(lambda log: Subjects(log.record, "audit", decide, evolve).load(CUSTODY))
    writer, reader = office.on_log(erase_much), office.on_log(lambda log: log.erasures.custody.load(CUSTODY))

    assert (reader.state, reader.hash, reader.number) == (writer.state, writer.hash, writer.number)
    assert reader.state.holds == from_the_start.state.holds and hold_id in reader.state.holds
    assert reader.size < writer.size
    office.release(hold_id)


def test_the_object_of_a_delta_is_deleted_only_once_it_is_old(office):
    async def sweep(log):
        bodies, now = Bodies(log.bus), datetime.now(UTC)
        name, left = await bodies.put(f"{new_id('chat')}.completion_1", b"\x01sealed"), []
        for horizon in (now - timedelta(hours=1), now + timedelta(hours=1)):
            await bodies.delete_unless_an_entry(name, stored_before=horizon)
            left.append(name in await object_names(log))
        return left

    assert office.on_log(sweep) == [True, False]


def test_after_all_that_the_record_verifies_and_a_rebuild_gives_the_same_totals_and_no_text(office):
    secret = unique("secret")
    office.erase(chat=say(office.user(), secret, user="someone", model="priced"))
    before = office.json("usage"), office.json("trail", "--limit", "1000")

    verified, rebuilt = office.command("verify"), office.command("rebuild")

    assert (verified.status, rebuilt.status) == (0, 0), (verified, rebuilt)
    assert (office.json("usage"), office.json("trail", "--limit", "1000")) == before
    assert not office.tables_holding(secret)
