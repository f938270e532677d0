"""How much context to ask Ollama for. It loads the model again whenever that differs from the last request's."""

from minutebook_formats.upstream.base import Prompt
from minutebook_formats.upstream.estimate import high_estimate
from minutebook_formats.upstream.target import Target

SMALLEST_CONTEXT = 8192
_ROOM_TO_ANSWER, _ROOM_TO_THINK = 4096, 12_288
_MOST_ROOM = 32_768


def context_size(target: Target, prompt: Prompt) -> int:
    """The size that is loaded if that is enough, or else the next power of two, up to the model's limit."""
    if fixed := target.extra_body.get("options", {}).get("num_ctx"):
        return int(fixed)
    room = prompt.options.max_tokens or (_ROOM_TO_THINK if target.can_think else _ROOM_TO_ANSWER)
    needed = high_estimate(prompt.messages, prompt.options) + min(room, _MOST_ROOM)
    if target.cuts_prompts_at:
        needed *= 2  # This server would not say if the estimate were too low.
    least = target.least_context or 0
    size = least if needed <= least else max(1 << (needed - 1).bit_length(), SMALLEST_CONTEXT)
    return min(size, target.context_length or size)
