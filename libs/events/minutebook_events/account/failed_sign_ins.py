"""Wrong passwords are counted for each email, whether or not an account has it."""

import math
from datetime import datetime, timedelta

from minutebook_events.base import Value
from minutebook_events.errors import Refusal


class FailedSignIns(Value):
    count: int
    until: datetime


def count_failure(guesses: FailedSignIns | None, now: datetime, *, most: int, within: timedelta) -> FailedSignIns:
    if guesses is None or guesses.until <= now:
        return FailedSignIns(count=1, until=now + within)
    if guesses.count >= most:
        wait = math.ceil((guesses.until - now).total_seconds())
        message = f"Too many wrong passwords for this email. Try again in {wait} s."
        raise Refusal("rate_limit_exceeded", message, retry_after=wait)
    return FailedSignIns(count=guesses.count + 1, until=guesses.until)
