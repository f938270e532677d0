from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from minutebook_events.errors import Refusal
from minutebook_events.queueing import QueueEntry, admit, promotions, ready_lane_share


def test_a_flood_is_held_past_its_share_and_refused_past_the_limit():
    assert admit([], "a", 6, slots=2, max_queue=4) == ["ready"] * 3 + ["held"] * 3
    with pytest.raises(Refusal, match="full"):
        admit([], "a", 7, slots=2, max_queue=4)


def test_a_queue_filled_by_one_owner_still_admits_another():
    flood = [QueueEntry(lane, "a") for lane in admit([], "a", 6, slots=2, max_queue=4)]

    assert admit(flood, "b", 1, slots=2, max_queue=4) == ["ready"]


def test_a_new_job_never_overtakes_its_owners_held_ones():
    assert admit([QueueEntry("held", "a")], "a", 1, slots=2, max_queue=4) == ["held"]
    assert promotions([QueueEntry("ready", "a"), *[QueueEntry("held", "a")] * 5], slots=2) == {"a": 2}


@given(
    st.lists(st.tuples(st.sampled_from("abcdefgh"), st.integers(1, 4)), max_size=60),
    st.integers(1, 9),
    st.integers(0, 9),
)
def test_the_queue_and_each_share_stay_bounded(asks, slots, max_queue):
    seats = []
    for owner, count in asks:
        with suppress(Refusal):
            seats += [QueueEntry(lane, owner) for lane in admit(seats, owner, count, slots=slots, max_queue=max_queue)]

        assert len(seats) <= slots + 2 * max_queue
        assert seats.count(QueueEntry("ready", owner)) <= ready_lane_share(slots)
        assert promotions(seats, slots=slots) == {}
