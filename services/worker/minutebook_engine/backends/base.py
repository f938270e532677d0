"""What the engine asks of a back end."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Literal, TypeAlias

from minutebook_engine.messages import RequestError, Token
from minutebook_engine.sampling.sampler import Floats, draw
from minutebook_engine.scheduling.batch import Batch
from minutebook_engine.scheduling.capacity import Capacity
from minutebook_engine.scheduling.sequence import Sequence

Draws: TypeAlias = Callable[[], list[tuple[Sequence, Token | RequestError]]]
"""Waits for one step's tokens."""


class Backend(ABC):
    name: str
    device: str
    capacity: Capacity
    quantize: Literal["int8", "none"] = "none"
    runs_ahead = False
    """Whether it takes a step whose input tokens the host has not read yet."""

    @abstractmethod
    def forward(self, batch: Batch) -> None:
        """Writes the batch's keys and values to the cache, and keeps the logits of its picks."""

    @abstractmethod
    def logits(self) -> Floats:
        """The last step's logits, a row for each pick."""

    def sample(self, rows: dict[int, Sequence]) -> Draws:
        """Draws a token for each sequence from its row of the logits."""
        logits = self.logits()
        return lambda: [(sequence, draw(logits[row], sequence)) for row, sequence in rows.items()]
