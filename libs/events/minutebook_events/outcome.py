"""How a completion ended, and what it took."""

import json
from datetime import datetime
from hashlib import sha256
from typing import Literal, TypeAlias

from pydantic import Field

from minutebook_events.base import JsonObject, Value

FinishReason: TypeAlias = Literal["stop", "length", "tool_calls", "content_filter", "cancelled", "error"]


class Usage(Value):
    """Cached and reasoning tokens are shares of the totals."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    reasoning_tokens: int = 0
    estimated: bool = Field(False, description="Some count comes from the length of a text, not from a tokenizer.")

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            reasoning_tokens=self.reasoning_tokens + other.reasoning_tokens,
            estimated=self.estimated or other.estimated,
        )


class Price(Value):
    """For a million tokens, in the operator's currency."""

    input: float
    output: float
    cached_input: float | None = None

    def of(self, usage: Usage) -> float:
        cached_price = self.input if self.cached_input is None else self.cached_input
        fresh = (usage.input_tokens - usage.cached_tokens) * self.input
        return (fresh + usage.cached_tokens * cached_price + usage.output_tokens * self.output) / 1e6


class Logprob(Value):
    token: str
    logprob: float
    bytes: tuple[int, ...] | None = None


class TokenLogprob(Logprob):
    top_logprobs: tuple[Logprob, ...] = ()


class Cut(Value):
    """How `truncate` made a prompt fit."""

    start: int = Field(description="The messages before this one went, but for system messages and the last question.")
    lifts_max_tokens: bool = Field(False, description="`max_tokens` did not fit either, and was left out.")


class Provenance(Value):
    """Which model ran, exactly, and all that its worker decided about the prompt."""

    engine: Literal["local", "upstream"]
    model: str
    revision: str | None = None
    template_sha256: str | None = None
    quantize: str | None = None
    settings_digest: str | None = Field(None, description="Of the model's settings that shape what it is sent.")
    cut: Cut | None = None


def digest_of(settings: JsonObject) -> str:
    return sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:16]


class Claim(Value):
    worker: str
    at: datetime


class Timings(Value):
    first_output_at: datetime | None = None
    reasoning_ended_at: datetime | None = None
    closed_at: datetime


def estimate_tokens(characters: int) -> int:
    """For models whose tokenizer is out of reach: English runs to about four characters a token."""
    return -(-characters // 4)
