"""Decides which of a reply's output is sent to a caller that waits on its connection, and when."""

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from minutebook_events.chat.events import CompletionEnded, CompletionRequested, ReplyEnded
from minutebook_events.chat.reply import Retraction
from minutebook_events.chat.step_events import InputRequested, ReplyRetracted, ToolCallEnded, ToolCallRequested
from minutebook_events.embed_and_rerank import InputsEncoded
from minutebook_events.progress import CompletionAccepted, Delta, PromptRead, TokensGenerated
from minutebook_events.tool_progress import PartShown, ToolClaimed, ToolProgressed, WidgetTextDelta

CallUpdate: TypeAlias = ToolClaimed | ToolProgressed | PartShown | WidgetTextDelta


class CallProgress(NamedTuple):
    step_id: str
    event: CallUpdate


Generated: TypeAlias = CompletionAccepted | PromptRead | TokensGenerated | Delta | InputsEncoded
Recorded: TypeAlias = (
    CompletionRequested | CompletionEnded | ToolCallRequested | InputRequested | ToolCallEnded | ReplyEnded
)
ReplyOutput: TypeAlias = Generated | CallProgress | Recorded
OutputBatch: TypeAlias = list[tuple[int, ReplyOutput]]
"""Each output comes with the index of its reply within the turn."""


class GuardrailBuffer:
    """Buffers a reply's output until its guardrails pass it, since these callers cannot retract what they were sent.

    When a reply waits for input, its output so far is released: nobody could answer what they have not seen.
    """

    def __init__(self) -> None:
        self._held: list[ReplyOutput] = []

    def release(self, output: ReplyOutput) -> Iterator[ReplyOutput]:
        if isinstance(output, CompletionAccepted | PromptRead) and not self._held:
            yield output
            return
        self._held.append(output)
        if isinstance(output, InputRequested | ReplyEnded):
            held, self._held = self._held, []
            yield from held

    def retract(self, event: ReplyRetracted) -> None:
        """Drops the buffered output, leaving a failed completion with no content."""
        problem = Retraction(stage=event.stage, guardrail=event.guardrail).problem
        failed = {"reason": "error", "problem": problem, "parts": (), "logprobs": ()}
        ends = [output for output in self._held if isinstance(output, CompletionEnded)]
        self._held = [end.model_copy(update=failed) for end in ends[-1:]]
