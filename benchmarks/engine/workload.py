"""The work that every contender is given."""

from dataclasses import dataclass

PROMPT_TOKENS = 128
NEW_TOKENS = 64


@dataclass(frozen=True)
class Timing:
    """Seconds to prefill `batch` prompts, and then to decode all their replies together."""

    batch: int
    prefill: float
    decode: float

    @property
    def prefill_rate(self) -> float:
        return self.batch * PROMPT_TOKENS / self.prefill

    @property
    def decode_rate(self) -> float:
        return self.batch * NEW_TOKENS / self.decode

    @property
    def overall_rate(self) -> float:
        """Generated tokens a second, with the time for the prompts included."""
        return self.batch * NEW_TOKENS / (self.prefill + self.decode)
