"""Stops completions that run at once from overspending a limit on tokens or cost.

Before it starts, a completion reserves the most that it could use. It may start only while what is spent, plus what the
others have reserved, is under the limit. So a holder passes a limit by one completion at most.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Literal, TypeAlias

from pydantic import Field
from pydantic_core import to_json

from minutebook_events.base import Value
from minutebook_events.chat.state import Message
from minutebook_events.errors import Problem
from minutebook_events.options import DEFAULT_MAX_TOKENS, Options
from minutebook_events.outcome import Price
from minutebook_events.parts import Image, Part, ToolResult
from minutebook_events.quota.rules import (
    SPENDING_LIMITS,
    SPENDING_MEASURES,
    RequestPermit,
    RequestPermits,
    limit_usages,
    quota_refusal,
)
from minutebook_events.quota.usage import HolderUsage

ReservationVerdict: TypeAlias = Literal["start", "wait"] | Problem

_TEMPLATE_TOKENS = 1024
_TOKENS_PER_MESSAGE = 16
_TOKENS_PER_IMAGE = 16_384
_OTHER_LIMITS = ("n_predict", "num_predict", "max_new_tokens")
_NO_LIMIT = 2**31
_LIFE = timedelta(days=1)  # For a completion whose chat is too damaged for its end to be recorded.


class Reservation(Value):
    at: datetime
    tokens: int
    cost: float = 0

    def under(self, limit: str) -> float:
        return {"tokens": self.tokens, "cost": self.cost}[SPENDING_MEASURES[limit]]


class Reservations(Value):
    """One holder's reservations, by completion id. Each lasts until the record shows its completion's real usage."""

    held: dict[str, Reservation] = Field(default_factory=dict)


def reserve(
    whose: str,
    limits: Mapping[str, float],
    usage: HolderUsage,
    before: Reservations,
    wanted: Mapping[str, Reservation],
    now: datetime,
) -> tuple[Reservations, dict[str, ReservationVerdict]]:
    """Takes the `wanted` in their order. Only what is really spent refuses one; what is reserved makes it wait."""
    held = {id: each for id, each in before.held.items() if id in usage.completions and each.at > now - _LIFE}
    limits = {name: limit for name, limit in limits.items() if name in SPENDING_LIMITS}
    left = {use.name: use.limit - use.used for use in limit_usages(limits, usage, RequestPermits(), now)}
    reserved = {name: sum(each.under(name) for each in held.values()) for name in limits}
    verdicts = dict[str, ReservationVerdict]()
    for id, most in wanted.items():
        own = held.get(id, Reservation(at=now, tokens=0))
        more = {name: limit for name, limit in limits.items() if most.under(name) > own.under(name)}
        if refused := quota_refusal(whose, more, usage, RequestPermits(), RequestPermit(at=now)):
            verdicts[id] = refused.problem
        elif any(reserved[name] - own.under(name) >= left[name] for name in more):
            verdicts[id] = "wait"
        else:
            verdicts[id] = "start"
            if more:
                held[id] = most
                reserved = {name: total + most.under(name) - own.under(name) for name, total in reserved.items()}
    return Reservations(held=held), verdicts


def worst_case(prompt: int, output: int, context_length: int | None, price: Price | None, at: datetime) -> Reservation:
    prompt, output, tokens = (min(count, context_length or count) for count in (prompt, output, prompt + output))
    rates = price.rates_for(prompt) if price else None
    cost = (prompt * rates.dearest_input + output * rates.output) / 1e6 if rates else 0
    return Reservation(at=at, tokens=tokens, cost=cost)


def longest_prompt(messages: Sequence[Message], options: Options) -> int:
    """An upper bound on the prompt's tokens. It counts bytes, since no token is shorter than one."""
    said = sum(_TOKENS_PER_MESSAGE + len(to_json(each.name)) + sum(map(_longest, each.parts)) for each in messages)
    if options.encoding and len(messages) > 1:  # A reranker reads the query with each document.
        said += sum(map(_longest, messages[0].parts)) * (len(messages[-1].parts) - 1)
    return _TEMPLATE_TOKENS + said + len(options.model_dump_json(exclude_defaults=True).encode())


def longest_output(options: Options) -> int:
    """Some servers put a field of their own ahead of `max_tokens`."""
    if options.encoding:
        return 0
    others = (options.extra_body[name] for name in _OTHER_LIMITS if name in options.extra_body)
    limits = [min(each, _NO_LIMIT) if isinstance(each, int) and each >= 0 else _NO_LIMIT for each in others]
    return max([options.max_tokens or DEFAULT_MAX_TOKENS, *limits])


def _longest(part: Part) -> int:
    if isinstance(part, ToolResult):
        return _TOKENS_PER_MESSAGE + len(to_json(part.call_id)) + sum(map(_longest, part.content))
    return _TOKENS_PER_IMAGE if isinstance(part, Image) else len(to_json(part))
