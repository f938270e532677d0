"""What the worker needs of an engine."""

from collections.abc import AsyncGenerator, Collection, Sequence
from dataclasses import dataclass
from typing import Protocol

from minutebook_events.chat.state import Message
from minutebook_events.completion_run import CompletionRun
from minutebook_events.options import Options
from minutebook_events.progress import Progress
from minutebook_log.rpc.prompts import LocalPrompt


@dataclass(frozen=True)
class CompletionTask:
    """One completion to run. `so_far` is what earlier workers stored: go on from there, and repeat none of it."""

    id: str
    owner: str
    messages: Sequence[Message]
    options: Options
    seed: int
    so_far: CompletionRun
    is_watched: bool = True
    has_fallback: bool = False  # Another model can take over until there is output, so do not wait to retry.


@dataclass(frozen=True)
class EngineCapacity:
    device: str
    slots: int
    context_length: int | None


class CompletionEngine(Protocol):
    reads: Collection[str]
    """Which of "images" and "files" its model takes as they are."""
    context_length: int | None
    """As far as it is known by now."""

    async def start(self) -> EngineCapacity:
        """Loads the model. Raises ConfigError for what the operator must fix."""

    async def stop(self) -> None: ...

    async def wait_until_dead(self) -> str:
        """Returns the reason if the engine ever breaks. The worker then exits, and others take its completions."""

    async def prepare(self, run: CompletionRun) -> None:
        """Learns what it has yet to know of its model, and what `can_resume` needs to judge this run."""

    def can_resume(self, run: CompletionRun, options: Options) -> bool:
        """Whether another worker could go on from here."""

    def generate(self, task: CompletionTask) -> AsyncGenerator[Sequence[Progress]]:
        """Yields batches, each stored whole or not at all. Closing the generator stops the model at once.

        The first output begins with PromptRead, unless `so_far` has one. The last ends with CompletionClosed.
        Raises Refusal to fail the completion, and EngineDied if the engine broke under it.
        """

    def forget(self, owners: set[str]) -> None:
        """Drops whatever it has cached of these owners' prompts."""

    async def count_tokens(self, messages: Sequence[Message], options: Options) -> int:
        """The length of this prompt, or an estimate where there is no tokenizer."""

    async def local_prompt(self, messages: Sequence[Message], options: Options, seed: int) -> LocalPrompt | None:
        """What `generate` would hand to a model of our own. None for an upstream."""


class EngineDied(Exception):
    """The engine died through no known fault of the completion, which stays open for another worker."""
