from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from minutebook_events.quota.reservations import Reservation, Reservations, reserve
from minutebook_events.quota.rules import RequestPermit, RequestPermits, quota_refusal
from minutebook_events.quota.usage import MINUTE, HolderUsage, end_of

EVE = datetime(2027, 12, 31, 23, 59, 30, tzinfo=UTC)
SECOND = timedelta(seconds=1)


def verdict(limits, usage, at, gate=None):
    refused = quota_refusal("This key's", limits, usage, gate or RequestPermits(), RequestPermit(at=at))
    return refused and refused.problem


@pytest.mark.parametrize(("month", "day"), [(1, 31), (2, 1), (2, 29), (11, 30)])
def test_a_month_ends_on_the_first_of_the_next(month, day):
    assert end_of("month", datetime(2028, month, day, 12, tzinfo=UTC)) == datetime(2028, month + 1, 1, tzinfo=UTC)


def test_a_day_lifts_at_midnight_and_a_late_entry_from_before_it_undoes_nothing():
    usage, limits = HolderUsage(), {"tokens_per_day": 100}
    usage.spend(100, 0, EVE)
    assert "100 tokens a day (tokens_per_day) is reached. It lifts at 2028-01-01T00:00:00Z, in 30 s." in (
        verdict(limits, usage, EVE).message
    )
    assert verdict(limits, usage, EVE + 30 * SECOND) is None

    usage.spend(100, 0, EVE + MINUTE)
    usage.spend(1, 0, EVE)
    assert verdict(limits, usage, EVE + MINUTE)


def test_of_two_limits_the_one_that_lifts_last_is_named():
    usage, now = HolderUsage(), datetime(2028, 3, 10, tzinfo=UTC)
    for _ in range(10):
        usage.spend(1, 0.1, now)
    assert "cost_per_month" in verdict({"tokens_per_day": 10, "cost_per_month": 1}, usage, now).message


def test_a_request_that_can_never_fit_is_not_told_to_wait():
    three = RequestPermit(at=EVE, replies=3)
    for limits in ({"concurrent_replies": 2}, {"cost_per_day": 0}):
        assert "waiting will not help" in str(
            quota_refusal("This key's", limits, HolderUsage(), RequestPermits(), three)
        )
    assert "as they end" in str(
        quota_refusal("This key's", {"concurrent_replies": 3}, HolderUsage(running={"r"}), RequestPermits(), three)
    )


def test_a_permit_counts_until_the_record_shows_its_request_or_a_minute_has_passed():
    limits, gate, usage = {"concurrent_replies": 1}, RequestPermits(tickets={"r": RequestPermit(at=EVE)}), HolderUsage()
    assert verdict(limits, usage, EVE + 59 * SECOND, gate)
    assert verdict(limits, usage, EVE + MINUTE, gate) is None

    usage.note_request("r", EVE)
    assert verdict(limits, usage, EVE, gate) is None


@given(st.integers(1, 5), st.lists(st.integers(0, 40), max_size=40))
def test_no_minute_holds_more_than_the_limit_and_a_refusal_lifts_just_when_it_says(limit, pauses):
    usage, now, let_in, limits = HolderUsage(), EVE, [], {"requests_per_minute": limit}
    for index, pause in enumerate(pauses):
        now += pause * SECOND
        if problem := verdict(limits, usage, now):
            assert verdict(limits, usage, now + (problem.retry_after - 1) * SECOND)
            assert verdict(limits, usage, now + problem.retry_after * SECOND) is None
        else:
            usage.note_request(str(index), now)
            let_in.append(now)
        assert sum(at > now - MINUTE for at in let_in) <= limit


def test_inputs_take_one_seat_for_each_reply_and_are_no_requests():
    limits, gate = (
        {"concurrent_replies": 1, "requests_per_minute": 1},
        RequestPermits(tickets={"c": RequestPermit(at=EVE, resumes="r")}),
    )
    assert quota_refusal("This key's", limits, HolderUsage(), gate, RequestPermit(at=EVE, resumes="r")) is None
    assert "concurrent" in str(
        quota_refusal("This key's", limits, HolderUsage(), gate, RequestPermit(at=EVE, resumes="other"))
    )
    assert verdict({"requests_per_minute": 1}, HolderUsage(), EVE, gate) is None


@given(st.sampled_from(["tokens_per_day", "cost_per_month"]), st.integers(0, 300), st.data())
def test_however_completions_start_grow_and_end_a_limit_is_passed_by_one_at_most(name, limit, data):
    most = dict(enumerate(data.draw(st.lists(st.integers(1, 120), max_size=15))))
    usage, saved, running, taken = HolderUsage(completions=set(map(str, most))), Reservations(), {}, []
    while most or running:
        asking = data.draw(st.lists(st.sampled_from(sorted(most)), unique=True, min_size=not running)) if most else []
        wanted = {str(id): Reservation(at=EVE, tokens=most[id], cost=most[id]) for id in asking}
        saved, verdicts = reserve("This key's", {name: limit}, usage, saved, wanted, EVE)
        for id in asking:
            if (said := verdicts[str(id)]) == "wait":
                assert sum(taken) + sum(size for other, size in running.items() if other != id) >= limit > sum(taken)
            elif said == "start":
                running[id] = most.pop(id)
            else:
                assert sum(taken) >= limit
                del most[id]
        if running:
            id = data.draw(st.sampled_from(sorted(running)))
            if running[id] < 100 and data.draw(st.booleans()) and id not in most:
                most[id] = 2 * running[id]
                continue
            taken.append(data.draw(st.integers(0, running.pop(id))))
            most.pop(id, None)
            usage.spend(taken[-1], taken[-1], EVE)
            usage.completions.remove(str(id))
    assert sum(taken) - max(taken, default=0) < max(limit, 1)


def test_a_free_model_does_not_wait_for_a_limit_on_cost():
    usage, dear = HolderUsage(completions={"dear", "free"}), Reservation(at=EVE, tokens=9, cost=9)
    wanted = {"dear": dear, "free": Reservation(at=EVE, tokens=9), "next": dear}
    _, verdicts = reserve("This key's", {"cost_per_day": 1}, usage, Reservations(), wanted, EVE)
    assert verdicts == {"dear": "start", "free": "start", "next": "wait"}
