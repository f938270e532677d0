"""Anthropic's counts, as ours. Its `input_tokens` leaves out what the cache gave or took."""

from minutebook_events.base import JsonObject
from minutebook_events.outcome import Usage

_IN_THE_TOTALS = ("message", "fallback_message")


def usage_of(reported: JsonObject) -> Usage | None:
    """A compaction, or an advisor's answer, is billed on top of the totals."""
    besides = (each for each in reported.get("iterations") or () if each.get("type") not in _IN_THE_TOTALS)
    usage = sum(map(_counts, besides), _counts(reported))
    return usage if usage.input_tokens or usage.output_tokens else None


def _counts(reported: JsonObject) -> Usage:
    read, written = reported.get("cache_read_input_tokens") or 0, reported.get("cache_creation_input_tokens") or 0
    return Usage(
        input_tokens=(reported.get("input_tokens") or 0) + read + written,
        output_tokens=reported.get("output_tokens") or 0,
        cached_tokens=read,
        cache_write_tokens=written,
        hour_cache_write_tokens=min(
            (reported.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0, written
        ),
        reasoning_tokens=(reported.get("output_tokens_details") or {}).get("thinking_tokens") or 0,
    )
