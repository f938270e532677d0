import time

PATIENCE = 90


def wait_until(condition, what=None):
    """Gives the condition's first true value. The deadline only turns a hang into a failure."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"never happened: {what or condition.__code__}"
        time.sleep(0.02)
    return value
