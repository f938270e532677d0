"""What the running steps of a reply have said and shown so far."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime

from minutebook_events.completion_run import continues_part, parts_of
from minutebook_events.parts import Citation, Part
from minutebook_events.progress import (
    CitationAdded,
    Delta,
    OpaqueBlockAdded,
    Progress,
    PromptRead,
    ReasoningDelta,
    ReasoningEnded,
    TextDelta,
    ToolCallDelta,
)
from minutebook_events.tool_progress import ToolProgressed
from minutebook_events.tool_run import ToolRun


@dataclass
class LiveStep:
    """A running step's output.

    Its size grows with its parts, not its tokens, since it is read again after each token.
    """

    first_output_at: datetime | None = None
    reasoning_ended_at: datetime | None = None
    progress: ToolProgressed | None = None
    tool: ToolRun = field(default_factory=ToolRun)
    _deltas: list[Delta] = field(default_factory=list)
    _citations: list[Citation] = field(default_factory=list)

    @property
    def said(self) -> tuple[Part, ...]:
        return (*parts_of(self._deltas), *self._citations)

    def add(self, event: Progress) -> None:
        match event, self._deltas[-1:]:
            case TextDelta() | ReasoningDelta() as more, [last] if continues_part(last, more):
                assert isinstance(last, TextDelta | ReasoningDelta)
                self._deltas[-1] = type(more)(text=last.text + more.text, opaque=more.opaque)
            case TextDelta() | ReasoningDelta() | ToolCallDelta(name=str()) | OpaqueBlockAdded() as delta, _:
                self._deltas.append(delta)
            case CitationAdded(citation=citation), _:
                self._citations.append(citation)
            case PromptRead(at=at), _:
                self.first_output_at = at
            case ReasoningEnded(at=at), _:
                self.reasoning_ended_at = at
            case ToolProgressed() as progress, _:
                self.progress = progress if progress.text else self.progress
            case _:
                self.tool.add(event)


class LiveSteps(defaultdict[str, LiveStep]):
    """The running steps, by step id."""

    def __init__(self) -> None:
        super().__init__(LiveStep)
