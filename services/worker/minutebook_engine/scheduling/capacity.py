from dataclasses import dataclass

PAGE = 16
"""Tokens in a page of the KV cache."""


def pages_for(tokens: int) -> int:
    return -(-tokens // PAGE)


@dataclass(frozen=True)
class Capacity:
    """The limits that the scheduler keeps to, and that a back end sizes its buffers by."""

    slots: int
    pages: int
    context_length: int
    prefill_budget: int

    @property
    def step_tokens(self) -> int:
        return self.slots + self.prefill_budget
