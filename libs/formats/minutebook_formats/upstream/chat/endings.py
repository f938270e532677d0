"""What servers' finish reasons mean. One that is not known is never taken for a finished answer."""

from minutebook_events.errors import Refusal
from minutebook_events.outcome import FinishReason
from minutebook_formats.upstream.failures import connection_failure

_WORDS: dict[FinishReason, str] = {
    "stop": "stop eos eos_token end end_turn stop_sequence complete completed tool_calls tool_call tool_use "
    "function_call",
    "length": "length max_tokens max_output_tokens",
    "context_full": "model_length model_context_window_exceeded",
    "content_filter": "content_filter content_filtered safety recitation blocklist prohibited_content spii sensitive "
    "guardrail_intervened",
    "refusal": "refusal",
    "paused": "pause_turn",
}
_REASONS = {word: reason for reason, words in _WORDS.items() for word in words.split()}
_PASSING = ("error", "abort", "insufficient_system_resource", "network_error")


def finish_reason_of(said: str) -> FinishReason:
    word = said.partition(":")[0].lower()  # Gemini says which filter it was.
    if word in _PASSING:
        raise connection_failure(f"ended the reply with {word!r}")
    if word not in _REASONS:
        raise Refusal("upstream_error", f"The model's server ended the reply with {said[:100]!r}.")
    return _REASONS[word]
