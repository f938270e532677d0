"""Waits on conditions. A deadline only turns a hang into a failure."""

import asyncio
import time

PATIENCE = 90
_PAUSE = 0.02


def wait_until(condition, explain=None, patience=PATIENCE):
    """Gives the condition's first true value. `explain` is called for the failure's message."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, explain() if explain else f"never happened: {condition.__code__}"
        time.sleep(_PAUSE)
    return value


async def poll_until(look, condition):
    """Awaits `look()` until what it gives meets the condition, and gives that."""
    deadline = time.monotonic() + PATIENCE
    while not condition(seen := await look()):
        assert time.monotonic() < deadline, seen
        await asyncio.sleep(_PAUSE)
    return seen
