"""What is publicly known of vendors' models. Prices and context lengths are those that `genai-prices` ships with."""

import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from minutebook_events.options import Options
from minutebook_events.outcome import Price, PriceTier
from minutebook_formats.upstream.providers import PROVIDERS, provider_of
from minutebook_settings import Model, UpstreamModel

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

_RATES = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cached_input": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
    "hour_cache_write": "cache_write_1h_mtok",
}
_PRICE_DECIDING_FIELDS = ("service_tier", "speed")
_OUTPUT_LIMITS = {
    r"gpt-(3\.5|4-turbo|4o-2024-05-13)": 4096,
    r"(chat)?gpt-4o|gpt-5[.\d]*-chat": 16_384,
    r"gpt-4\.1": 32_768,
    r"o[134]($|-(mini|pro|20))": 100_000,
    r"gpt-[56](?!.*-pro)": 128_000,
    r"claude-3-(haiku|opus|sonnet)": 4096,
    r"claude-3[-.]5": 8192,
    r"claude-opus-4($|[-.](0|1|20))": 32_000,
    r"claude-(3[-.]7|haiku-4|opus-4[-.]5|sonnet-4($|[-.](0|5|20)))": 64_000,
    r"claude-\w+-[45]": 128_000,
    r"gemini-(1\.5|2\.0)": 8192,
    r"gemini-(2\.5|3)": 65_536,
    r"deepseek-(flash|v4)": 393_216,
}
"""The first that fits the beginning of a model's name."""


def price_of(name: str, model: Model, options: Options | None = None) -> Price | None:
    """The operator's own, or else today's list price in US dollars. None is unpriced, which is not free."""
    if model.price or not isinstance(model, UpstreamModel):
        return Price(**dict(model.price)) if model.price else None
    if (listed := _listed(provider_of(model) or "generic", model.upstream_model or name)) is None:
        return None
    fields = (options.api_extras.fields if options and options.api_extras else {}) | model.extra_body
    terms: Any = {each: fields[each] for each in _PRICE_DECIDING_FIELDS if isinstance(fields.get(each), str)}
    return _price(listed.get_prices(datetime.now(UTC), terms))


def context_length_of(provider: str, model: str) -> int | None:
    return listed.context_window if (listed := _listed(provider, model)) else None


def output_limit_of(provider: str, model: str) -> int | None:
    """A server of one's own may run anything under any name."""
    if PROVIDERS[provider].listed_as is None:
        return None
    return next((limit for pattern, limit in _OUTPUT_LIMITS.items() if re.match(pattern, bare_name(model))), None)


def bare_name(model: str) -> str:
    """Without the maker or the region that a reseller puts in front."""
    return re.sub(r"^(.*/)?([a-z-]+\.)*", "", model.lower())


@lru_cache(maxsize=1024)
def _listed(provider: str, model: str) -> "ModelInfo | None":
    if (listed_as := PROVIDERS[provider].listed_as) is None:
        return None
    from genai_prices.data_snapshot import get_snapshot  # It takes a while, and only a vendor's model needs it.

    try:
        return get_snapshot().find_provider_model(model.removeprefix("models/"), None, listed_as, None)[1]
    except LookupError:
        return None


def _price(listed: "ModelPrice") -> Price | None:
    given = {ours: rate for ours, theirs in _RATES.items() if (rate := getattr(listed, theirs)) is not None}
    if "input" not in given:
        return None
    starts = sorted({tier.start for rate in given.values() for tier in getattr(rate, "tiers", ())})
    tiers = tuple(PriceTier(above=start, **_rates_above(given, start)) for start in starts)
    return Price(**_rates_above(given, -1), tiers=tiers)


def _rates_above(given: dict[str, Any], tokens: int) -> dict[str, Any]:
    def rate(listed: Any) -> float:
        reached = [tier.price for tier in getattr(listed, "tiers", ()) if tier.start <= tokens]
        return float(reached[-1] if reached else getattr(listed, "base", listed))

    return {"output": 0.0} | {name: rate(listed) for name, listed in given.items()}
