"""The events of one running completion. They are kept for days; its outcome in the record is kept for ever."""

from datetime import datetime
from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from minutebook_events.base import Value
from minutebook_events.embed_and_rerank import InputsEncoded
from minutebook_events.errors import Problem
from minutebook_events.opaque import Opaques
from minutebook_events.outcome import FinishReason, Provenance, SentRequest, TokenLogprob, Usage
from minutebook_events.parts import Citation
from minutebook_events.tool_progress import ToolClosed, ToolProgress


class CompletionClaimed(Value):
    """A worker took the completion. Any worker that had it before can no longer write to it."""

    type: Literal["CompletionClaimed"] = "CompletionClaimed"
    worker: str
    at: datetime


class CompletionReleased(Value):
    """The worker gave the completion up, so that another can continue it."""

    type: Literal["CompletionReleased"] = "CompletionReleased"


class CompletionPassedOn(Value):
    """`from_model` could not answer, so the completion goes to `model`. No worker of the first may write again."""

    type: Literal["CompletionPassedOn"] = "CompletionPassedOn"
    from_model: str
    model: str
    problem: Problem


class CompletionAccepted(Value):
    """An upstream has taken the request. Its first output may be a while yet."""

    type: Literal["CompletionAccepted"] = "CompletionAccepted"


class PromptRead(Value):
    """The model accepted the prompt. It comes with the first output."""

    type: Literal["PromptRead"] = "PromptRead"
    at: datetime
    provenance: Provenance
    usage: Usage
    sent: SentRequest | None = None
    opaque: Opaques = ()


class RequestFailed(Value):
    """An upstream was sent the prompt, and gave no output."""

    type: Literal["RequestFailed"] = "RequestFailed"
    provenance: Provenance
    sent: SentRequest


class TokensGenerated(Value):
    """The output before parsing, which another worker needs in order to continue. An upstream gives no `ids`."""

    type: Literal["TokensGenerated"] = "TokensGenerated"
    ids: tuple[int, ...] = ()
    text: str = ""
    logprobs: tuple[TokenLogprob, ...] = ()


class TextDelta(Value):
    """More of the answer's text. One with `opaque` data is the last of its part."""

    type: Literal["TextDelta"] = "TextDelta"
    text: str
    opaque: Opaques = ()
    opening: Opaques = Field((), description="How the provider began this piece. It is for streams, and not kept.")


class ReasoningDelta(Value):
    """More of the model's reasoning. One with `opaque` data is the last of its part."""

    type: Literal["ReasoningDelta"] = "ReasoningDelta"
    text: str
    opaque: Opaques = ()
    opening: Opaques = Field((), description="How the provider began this piece. It is for streams, and not kept.")


class ToolCallDelta(Value):
    """More arguments of the completion's tool call at `index`, from 0. A call's first delta has its id and name."""

    type: Literal["ToolCallDelta"] = "ToolCallDelta"
    index: int
    id: str | None = None
    name: str | None = None
    arguments: str = ""
    opaque: Opaques = ()


class OpaqueBlockAdded(Value):
    """A whole block that only its own API understands."""

    type: Literal["OpaqueBlockAdded"] = "OpaqueBlockAdded"
    opaque: Opaques = ()


class CitationAdded(Value):
    """The model cited a source."""

    type: Literal["CitationAdded"] = "CitationAdded"
    citation: Citation


class ReasoningEnded(Value):
    """The reasoning ended. This comes before the first text or tool call that follows it."""

    type: Literal["ReasoningEnded"] = "ReasoningEnded"
    at: datetime


class CompletionClosed(Value):
    """The last event, after which the text is final. Without `usage`, that is counted from earlier events."""

    type: Literal["CompletionClosed"] = "CompletionClosed"
    at: datetime
    reason: FinishReason
    stop_string: str | None = None
    problem: Problem | None = None
    usage: Usage | None = None
    opaque: Opaques = ()


Delta: TypeAlias = TextDelta | ReasoningDelta | ToolCallDelta | OpaqueBlockAdded
Closed: TypeAlias = CompletionClosed | ToolClosed

Progress: TypeAlias = Annotated[
    CompletionClaimed
    | CompletionReleased
    | CompletionPassedOn
    | CompletionAccepted
    | PromptRead
    | RequestFailed
    | TokensGenerated
    | InputsEncoded
    | Delta
    | CitationAdded
    | ReasoningEnded
    | CompletionClosed
    | ToolProgress,
    Field(discriminator="type"),
]
