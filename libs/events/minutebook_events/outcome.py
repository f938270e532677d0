"""How a completion ended, and what it took."""

import json
from datetime import datetime
from hashlib import sha256
from operator import not_
from typing import Literal, TypeAlias

from pydantic import Field

from minutebook_events.base import JsonObject, Value

FinishReason: TypeAlias = Literal[
    "stop", "length", "tool_calls", "content_filter", "refusal", "context_full", "paused", "cancelled", "error"
]
"""`refusal` is the model's own, and `content_filter` its provider's. A `paused` turn goes on if it is sent back."""


class Usage(Value):
    """Cache reads, cache writes and reasoning are shares of the totals."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = Field(0, exclude_if=not_)
    hour_cache_write_tokens: int = Field(0, exclude_if=not_, description="The share of those that is kept for an hour.")
    reasoning_tokens: int = 0
    estimated: bool = Field(False, description="Some count comes from the length of a text, not from a tokenizer.")

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            cache_write_tokens=self.cache_write_tokens + other.cache_write_tokens,
            hour_cache_write_tokens=self.hour_cache_write_tokens + other.hour_cache_write_tokens,
            reasoning_tokens=self.reasoning_tokens + other.reasoning_tokens,
            estimated=self.estimated or other.estimated,
        )


class Rates(Value):
    """For a million tokens, in the operator's currency."""

    input: float
    output: float
    cached_input: float | None = None
    cache_write: float | None = None
    hour_cache_write: float | None = None

    @property
    def dearest_input(self) -> float:
        return max(self.input, self.cached_input or 0, self.cache_write or 0, self.hour_cache_write or 0)

    def of(self, usage: Usage) -> float:
        read = self.input if self.cached_input is None else self.cached_input
        write = self.input if self.cache_write is None else self.cache_write
        hour_write = write if self.hour_cache_write is None else self.hour_cache_write
        return (
            max(usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens, 0) * self.input
            + usage.cached_tokens * read
            + (usage.cache_write_tokens - usage.hour_cache_write_tokens) * write
            + usage.hour_cache_write_tokens * hour_write
            + usage.output_tokens * self.output
        ) / 1e6


class PriceTier(Rates):
    """For the whole of a completion whose prompt has more than `above` tokens."""

    above: int


class Price(Rates):
    tiers: tuple[PriceTier, ...] = Field((), exclude_if=not_, description="In rising order.")

    def rates_for(self, prompt_tokens: int) -> Rates:
        return next((tier for tier in reversed(self.tiers) if prompt_tokens > tier.above), self)

    def of(self, usage: Usage) -> float:
        return Rates.of(self.rates_for(usage.input_tokens), usage)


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
    provider: str | None = None
    api: str | None = None
    reported_model: str | None = Field(None, description="The model that the server said had answered.")
    request_id: str | None = Field(None, description="The server's own, which its support asks for.")
    fallback_from: str | None = Field(None, description="The model that this one stood in for.")


class SentRequest(Value):
    """With the chat, enough to write an upstream's body again, and to know that it is the same."""

    target: JsonObject = Field(description="The settings that shaped it, as they stood, secrets aside.")
    sha256: str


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
