"""A limit on tokens or cost is passed by one completion at most."""

import pytest

from tests.accounts.support import at_once
from tests.accounts.test_quotas import costing, on_both, used
from tests.support.api import Api, outcome_of
from tests.support.upstream import script
from tests.support.waiting import wait_until
from tests.tools.scripts import call as tool_call
from tests.tools.scripts import calling, give, waiting_call


@pytest.mark.parametrize(
    ("name", "fields", "answered", "spent"),
    [
        ("flood", {}, 1, {"tokens_per_day": 111}),
        ("thrifty", {"max_tokens": 100}, 10, {"tokens_per_day": 1110}),
        ("big spender", {"model": "priced"}, 1, {"cost_per_month": 0.112}),
    ],
)
def test_a_flood_on_two_gateways_gets_all_that_fits_and_no_more(api, other, name, fields, answered, spent):
    users = on_both(api, other, name)
    answers = at_once(lambda user: user.complete(costing(111), **fields), *users * 8)

    assert sorted(answer.status_code for answer in answers) == [200] * answered + [429] * (16 - answered)
    assert all(int(answer.headers["retry-after"]) > 0 for answer in answers if answer.is_error)
    assert used(users[0]) == spent


def test_each_of_several_choices_must_fit(api):
    user = api.as_user("many")
    assert "waiting will not help" in user.complete(costing(60), n=128).text
    assert user.complete(costing(60), n=8).status_code == 429
    assert used(user) == {"tokens_per_day": 120}


def test_someone_far_from_their_limit_runs_side_by_side(api, other, upstream):
    users, held = on_both(api, other, "rich"), script(words=2, hold=1)
    sent = at_once(lambda user: user.send(held, model="priced"), *users * 8)

    wait_until(lambda: upstream.connections(held) == 16)
    upstream.release(held)
    assert {users[0].finished(each)["reply"]["status"] for each in sent} == {"finished"}


def test_a_tool_loop_stops_at_the_round_that_reaches_the_limit(api):
    user, usage = api.as_user("looper"), {"prompt_tokens": 59, "completion_tokens": 1}
    reply = user.finished(user.send(calling(tool_call("unknown"), then=(), usage=usage), tool_ids=["ask_user"]))

    assert (reply["reply"]["status"], used(user)) == ("failed", {"tokens_per_day": 120})
    assert reply["reply"]["completions"][-1]["outcome"]["problem"]["code"] == "rate_limit_exceeded"


def test_a_chore_does_not_run_once_its_reply_has_reached_the_limit(api):
    user = api.as_user("titled")
    sent = user.send(costing(100), generate=["title", "tags"])

    wait_until(lambda: user.finished(sent) and not user.get(f"/chats/{sent['chat_id']}")["active"])
    assert user.reply(sent)["reply"]["status"] == "finished"
    assert used(user) == {"tokens_per_day": 100}


def test_a_reservation_outlives_its_gateway_and_ends_with_its_reply(deployment, api, upstream):
    user, held, doomed = api.as_user("stranded"), script(words=2, hold=1), deployment.add("gateway")
    first = Api(doomed.api.url, user.key).send(held)
    wait_until(lambda: upstream.connections(held))
    doomed.crash()
    given_up, second = user.send(never := costing(5)), user.send(costing(5))

    user.cancel(given_up)
    user.cancel(first)
    assert user.finished(second)["reply"]["status"] == "finished"
    assert not upstream.asked(never)


def test_a_reply_with_no_max_tokens_goes_past_the_default_only_while_there_is_room(api, upstream):
    user, held = api.as_user("rambler"), script(words=2, hold=1)
    long = script(deltas=["word" * 1000], repeat=40, pace=0.002, usage=None)
    assert outcome_of(user.finished(user.send(long)))["reason"] == "stop"

    rambling = user.send(paused := script(deltas=["word" * 1000], repeat=40, pace=0.002, hold=1))
    wait_until(lambda: upstream.connections(paused))
    rival = user.send(held, options={"max_tokens": 60_000})
    wait_until(lambda: upstream.connections(held))
    upstream.release(paused)
    assert outcome_of(user.finished(rambling))["reason"] == "length"
    user.cancel(rival)


def test_inputs_that_come_at_once_do_not_pass_concurrent_replies(api, other, upstream):
    users, waiting = on_both(api, other, "answerer"), []
    held = {"deltas": ["a", "b"], "finish": "stop", "hold": 1}
    prompt = calling(tool_call("ask_user", questions=[{"question": "Which?"}]), after_tools=held)
    for user in users * 3:
        sent = user.send(prompt, tool_ids=["ask_user"])
        waiting.append((user, sent, waiting_call(user, sent)))

    answers = at_once(lambda each: give(*each, answers={}), *waiting)
    assert sorted(answer.status_code for answer in answers) == [200] + [429] * 5
    upstream.release(prompt)
