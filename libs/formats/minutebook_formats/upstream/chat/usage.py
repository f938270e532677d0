"""The counts of a Chat Completions answer, wherever and however its server gives them."""

from minutebook_events.base import JsonObject
from minutebook_events.outcome import Usage


def usage_in(given: object) -> Usage | None:
    if not isinstance(given, dict) or not (given.get("prompt_tokens") or given.get("completion_tokens")):
        return None
    read, written = given.get("prompt_tokens_details") or {}, given.get("completion_tokens_details") or {}
    prompt, output = _count(given, "prompt_tokens"), _count(given, "completion_tokens")
    reasoning = _count(written, "reasoning_tokens") or _count(given, "reasoning_tokens")
    # Some count reasoning beside the completion, and then only the total shows it.
    beside = max(_count(given, "total_tokens") - prompt - output, 0) or (reasoning if reasoning > output else 0)
    cached = _count(read, "cached_tokens") or _count(
        given, "prompt_cache_hit_tokens", "cached_tokens", "num_cached_tokens", "cache_read_input_tokens"
    )
    cache_writes = _count(read, "cache_write_tokens") or _count(given, "cache_creation_input_tokens")
    return Usage(
        input_tokens=prompt,
        output_tokens=output + beside,
        cached_tokens=cached,
        cache_write_tokens=cache_writes,
        reasoning_tokens=reasoning or beside,
    )


def _count(counts: JsonObject, *names: str) -> int:
    return max(int(next(filter(None, map(counts.get, names)), 0)), 0)
