"""Waits on conditions. A deadline only turns a hang into a failure."""

import asyncio
import time

WAIT_TIMEOUT = 90


def wait_until(condition, explain=None, max_wait=WAIT_TIMEOUT):
    """Gives the condition's first true value. `explain` is called for the failure's message."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < max_wait, explain() if explain else f"never happened: {condition.__code__}"
        time.sleep(_pause_after(waited))
    return value


async def poll_until(look, condition):
    """Awaits `look()` until what it gives meets the condition, and gives that."""
    began = time.monotonic()
    while not condition(seen := await look()):
        waited = time.monotonic() - began
        assert waited < WAIT_TIMEOUT, seen
        await asyncio.sleep(_pause_after(waited))
    return seen


def _pause_after(waited):
    """Asking takes processor time from what is awaited, so a long wait asks less often."""
    return min(0.02 + waited / 10, 0.1)
