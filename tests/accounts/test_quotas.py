import re

import anthropic
import openai
import pytest

from tests.accounts.support import at_once, call, mint, start_thread, status, unique
from tests.support.api import Api, outcome_of
from tests.support.upstream import script
from tests.support.waiting import wait_until
from tests.tools.scripts import call as tool_call
from tests.tools.scripts import calling, give

HELLO = [{"role": "user", "content": "Hi"}]


def costing(tokens):
    return script(words=1, usage={"prompt_tokens": tokens - 1, "completion_tokens": 1})


def on_both(api, other, name):
    user = api.as_user(name)
    return user, Api(other.url, user.key)


def used(user):
    return {each["name"]: each["used"] for each in user.get("/me/quotas")["data"]}


def test_the_429_says_which_limit_and_when_it_lifts_and_a_new_key_does_not_help(api):
    user = api.as_user("hasty")
    assert [user.complete("Hi").status_code for _ in range(3)] == [200] * 3

    answer = api.as_user("hasty").complete("Hi")
    assert (answer.status_code, 0 < int(answer.headers["retry-after"]) <= 60) == (429, True)
    assert re.search(r"3 requests a minute .* lifts at \d{4}-.*Z, in \d+ s", answer.json()["error"]["message"])
    assert len(user.get("/chats")["data"]) == 3


def test_a_race_on_two_gateways_lets_in_exactly_the_limit(api, other):
    answers = at_once(lambda user: user.complete("Hi"), *on_both(api, other, "racer") * 6)
    assert sorted(answer.status_code for answer in answers) == [200] * 3 + [429] * 9


def test_concurrent_replies_hold_under_a_race_and_a_seat_is_free_as_soon_as_its_reply_ends(api, other, upstream):
    here, there = on_both(api, other, "juggler")
    held = script(words=2, hold=1)

    def send(user):
        return user.http.post(f"/minutebook/chats/{user.post('/chats')['id']}/messages", json={"content": held})

    answers = at_once(send, *[here, there] * 4)
    running = [answer.json() for answer in answers if answer.is_success]
    assert (len(running), sum("2 concurrent replies" in answer.text for answer in answers)) == (2, 6)

    here.cancel(running[0])
    assert there.complete("Hi", n=2).status_code == 429
    assert [user.complete("Hi").status_code for user in (there, here, there)] == [200] * 3
    upstream.release(held)


def test_a_waiting_reply_has_no_seat_and_needs_one_to_go_on(api, upstream):
    user, held, question = api.as_user("asker"), script(words=2, hold=1), [{"question": "Which?"}]
    sent = user.send(calling(*[tool_call("ask_user", questions=question)] * 2), tool_ids=["ask_user"])
    first, second = wait_until(lambda: user.reply(sent)["reply"]["calls"])
    give(user, sent, first, answers={}).raise_for_status()

    other = user.send(held)
    assert "concurrent_replies" in give(user, sent, second, answers={}).json()["error"]["message"]
    upstream.release(held)
    user.finished(other)
    give(user, sent, second, answers={}).raise_for_status()
    assert user.finished(sent)["reply"]["status"] == "finished"


def test_several_models_on_one_question_all_start_or_none_does(api):
    def compare(user, *models):
        chat_id = user.post("/chats")["id"]
        question = {"chat_id": chat_id, "user_message": {"id": "q", "content": "Hi"}}
        answer = user.http.post(
            "/api/chat/completions", json=question | {"message_ids": [{"model_id": m} for m in models]}
        )
        return answer.status_code, len(user.get(f"/chats/{chat_id}")["messages"])

    assert compare(api.as_user("picky"), "priced", "plain") == (400, 0)
    assert compare(api.as_user("comparer"), "plain", "priced", "plain") == (429, 0)
    assert compare(api.as_user("comparer"), "plain", "priced") == (200, 3)


def test_tokens_count_across_gateways_and_deleting_the_chats_gives_none_back(api, other):
    here, there = on_both(api, other, "talker")
    for user in (here, there):
        chat_id = user.complete(costing(60)).raise_for_status().headers["x-chat-id"]
        user.http.delete(f"/minutebook/chats/{chat_id}").raise_for_status()

    assert re.search("100 tokens a day .* lifts at .*T00:00:0", here.complete("Hi").json()["error"]["message"])
    assert used(there) == {"tokens_per_day": 120}


def test_cancelled_and_failed_replies_count_and_so_does_each_of_several(api):
    user = api.as_user("quitter")
    cancelled = user.send(script(words=50, hold=20))
    wait_until(lambda: user.reply(cancelled)["parts"])
    user.cancel(cancelled)
    failed = user.send(script(words=50, fail=[{"error": 20}]))
    user.complete(costing(10), n=3)

    replies = [user.finished(sent) for sent in (cancelled, failed)]
    assert [reply["reply"]["status"] for reply in replies] == ["cancelled", "failed"]
    counts = [outcome_of(reply)["usage"][side] for reply in replies for side in ("input_tokens", "output_tokens")]
    assert all(counts)
    assert used(user) == {"tokens_per_month": sum(counts) + 30}


def test_cost_follows_the_models_price(api):
    user = api.as_user("spender")
    assert [user.complete(costing(60), model="priced").status_code for _ in range(3)] == [200, 200, 429]
    assert used(user) == {"cost_per_month": pytest.approx(0.122)}


def test_each_door_words_the_429_in_its_own_shape(api):
    user = api.as_user("broke")
    with pytest.raises(openai.RateLimitError, match="cost_per_day"):
        user.openai.responses.create(model="plain", input="Hi", stream=True)
    with pytest.raises(anthropic.RateLimitError, match="rate_limit_error"):
        user.anthropic.messages.create(model="plain", messages=HELLO, max_tokens=5)

    open_webui = user.http.post("/api/chat/completions", json={"model": "plain", "messages": HELLO})
    assert (open_webui.status_code, "cost_per_day" in open_webui.json()["detail"]) == (429, True)
    chatkit = start_thread(api, user.key)
    assert (chatkit.status_code, "cost_per_day" in chatkit.text) == (429, True)


def test_only_the_allowed_models_are_listed_and_run(api):
    user = api.as_user("picky")
    for path in ("/v1/models", "/api/models"):
        assert [model["id"] for model in user.http.get(path).json()["data"]] == ["priced"]

    assert user.complete("Hi", model="plain").status_code == user.http.get("/v1/models/plain").status_code == 404
    assert user.complete("Hi", model="priced").status_code == 200
    assert user.finished(user.send("Hi"))["reply"]["model"] == "priced"


def test_a_retry_under_an_idempotency_key_counts_once(api):
    user = api.as_user("retrier")
    assert {user.complete("Hi", headers={"idempotency-key": "same"}).status_code for _ in range(5)} == {200}
    assert used(user) == {"requests_per_minute": 1}


def test_a_request_that_the_chat_refuses_gives_its_room_back(api):
    user = api.as_user("fumbler")
    path = f"/minutebook/chats/{user.post('/chats')['id']}/messages"

    assert user.http.post(path, json={"content": "Hi", "parent_id": "missing"}).status_code == 404
    assert user.http.post(path, json={"content": "Hi"}).is_success


def test_each_person_behind_a_trusted_key_or_a_minted_token_has_a_quota_of_their_own(api):
    proxy = api.post("/keys", name=unique(), person_header="X-User")["key"]

    def statuses(person):
        ask = api, proxy, "POST", "/v1/chat/completions", {"x-user": person}
        return [status(*ask, messages=HELLO) for _ in range(4)]

    assert (statuses("trusted person"), statuses("another")) == ([200, 200, 200, 429], [200] * 4)
    assert [start_thread(api, mint(api, proxy, "browser user")).status_code for _ in range(4)] == [200, 200, 200, 429]


def test_naming_or_minting_other_people_does_not_get_round_ones_own_quota(api):
    user = api.as_user("dodger")
    assert [user.complete("Hi", user=unique()).status_code for _ in range(2)] == [200, 429]
    assert start_thread(api, mint(api, user.key, "somebody")).status_code == 429


def test_a_key_has_a_quota_apart_from_its_account(api):
    before = used(api)["tokens_per_day"]
    api.complete(costing(7))
    second_key = api.post("/keys")["key"]
    assert status(api, second_key, "POST", "/v1/chat/completions", messages=HELLO) == 200

    assert used(api)["tokens_per_day"] == before + 7
    assert call(api, second_key, "GET", "/minutebook/me/quotas").json()["data"] == []


@pytest.mark.parametrize("lost", [False, True])
def test_a_new_gateway_counts_the_same_from_the_saved_tallies_or_without_them(deployment, api, upstream, lost):
    talker, juggler, held = api.as_user("rebuilt"), api.as_user("rebuilt juggler"), script(words=2, hold=1)
    before = used(talker)["tokens_per_day"]
    talker.complete(costing(30))
    sent = juggler.send(held)

    async def is_saved(log):
        kept = await (await log.bus.js.key_value("minutebook_tallies")).keys()
        return any(key.endswith(juggler.get("/me")["id"]) for key in kept)

    wait_until(lambda: deployment.on_log(is_saved))
    if lost:
        deployment.on_log(lambda log: log.bus.js.delete_key_value("minutebook_tallies"))
    fresh = deployment.add("gateway")

    assert used(Api(fresh.api.url, talker.key)) == {"tokens_per_day": before + 30}
    assert used(Api(fresh.api.url, juggler.key)) == {"concurrent_replies": 1}
    upstream.release(held)
    juggler.finished(sent)
    assert used(Api(fresh.api.url, juggler.key)) == {"concurrent_replies": 0}
    assert (used(juggler), used(talker)) == ({"concurrent_replies": 0}, {"tokens_per_day": before + 30})
    fresh.crash()
