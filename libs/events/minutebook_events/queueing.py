"""Who gets into a model's queue, and in what order.

Workers take from the `ready` lane alone. No owner has much more there than the workers can run at once; the rest of
a flood is `held`, and moves up as that owner's work ends. So a newcomer waits behind a few jobs, never a flood.
"""

from collections import Counter
from collections.abc import Collection
from typing import Literal, NamedTuple, TypeAlias

from minutebook_events.errors import Refusal

Lane: TypeAlias = Literal["ready", "held"]


class QueueEntry(NamedTuple):
    """One job's lane and owner. A running job still counts in the ready lane."""

    lane: Lane
    owner: str


def ready_lane_share(slots: int) -> int:
    """A little over the workers' slots, so that none idles while the next job moves up."""
    return slots + max(1, slots // 8)


def admit(entries: Collection[QueueEntry], owner: str, count: int, *, slots: int, max_queue: int) -> list[Lane]:
    """The lanes for `count` new jobs. A full queue still admits owners with little in it, up to twice its size."""
    taken = Counter(entries)
    ready, held = taken[QueueEntry("ready", owner)], taken[QueueEntry("held", owner)]
    waiting = len(entries) + count - slots
    others = len({entry.owner for entry in taken} - {owner})
    has_little = others > 0 and ready + held + count <= max(1, max_queue // (2 * others))
    if waiting > (2 * max_queue if has_little else max_queue):
        raise Refusal("queue_full", "This model's queue is full. Try again shortly.", retry_after=1)
    room = 0 if held else ready_lane_share(slots) - ready
    return ["ready" if index < room else "held" for index in range(count)]


def promotions(entries: Collection[QueueEntry], *, slots: int) -> dict[str, int]:
    """How many held jobs of each owner may move up now."""
    taken = Counter(entries)
    room = {
        entry.owner: min(held, ready_lane_share(slots) - taken[QueueEntry("ready", entry.owner)])
        for entry, held in taken.items()
        if entry.lane == "held"
    }
    return {owner: count for owner, count in room.items() if count > 0}


def may_start_call(own: int, total: int, *, slots: int) -> bool:
    """Whether a tools service that runs `total` calls, `own` of them one owner's, may start another of theirs.

    A call can last minutes. So a quarter of the slots is kept for owners who hold few, and half of that for checks.
    """
    return total < slots - (slots // 8 if own < max(1, slots // 64) else slots // 4)
