"""The steps of a reply that are not completions: tool calls, waits for a person or a client, and checks."""

from typing import ClassVar, Literal, TypeAlias

from pydantic import Field

from minutebook_events.agenda import Action, Stage
from minutebook_events.base import Clear, Event, JsonObject
from minutebook_events.options import Options
from minutebook_events.outcome import Claim, Price
from minutebook_events.parts import Part
from minutebook_events.questions import Question
from minutebook_events.tool_progress import ToolEnding

Awaited: TypeAlias = Literal["approval", "result", "answers"]


class ToolCallRequested(Event):
    """The tools service is to run the call that is the reply's part at `part_index`."""

    reply_id: Clear[str]
    step_id: Clear[str]
    part_index: Clear[int]


class ActionRequested(Event):
    """A plug-in's action handler is to run. The options, seed and price apply if it asks for an answer."""

    version: ClassVar[int] = 2

    reply_id: Clear[str]
    step_id: Clear[str]
    price: Clear[Price | None] = None
    action: Action
    options: Options = Options()
    seed: int


class InputRequested(Event):
    """The call at `part_index` is waiting for the user or their client. No process holds it meanwhile."""

    reply_id: Clear[str]
    step_id: Clear[str]
    part_index: Clear[int]
    awaits: Clear[Awaited]
    questions: tuple[Question, ...] = ()


class InputGiven(Event):
    """The user or their client responded to a call that was waiting."""

    reply_id: Clear[str]
    step_id: Clear[str]
    approved: Clear[bool | None] = None
    answers: dict[str, tuple[str, ...]] = Field(default_factory=dict)


class ToolCallEnded(Event):
    """A tool call ended. Its `parts` are added to the reply: what the tool showed, and then its result."""

    version: ClassVar[int] = 2

    reply_id: Clear[str]
    step_id: Clear[str]
    ending: Clear[ToolEnding]
    claims: Clear[tuple[Claim, ...]] = ()
    parts: tuple[Part, ...] = ()
    details: JsonObject = Field(default_factory=dict)


class CheckRequested(Event):
    """The guardrails are to check a reply's input or output. No completion runs until its input has passed."""

    reply_id: Clear[str]
    step_id: Clear[str]
    stage: Clear[Stage]


class CheckEnded(Event):
    """A guardrail check ended with this `verdict`."""

    reply_id: Clear[str]
    step_id: Clear[str]
    verdict: Clear[Literal["passed", "tripped", "cancelled"]]


class ReplyRetracted(Event):
    """A guardrail tripped. The reply's output leaves every view and later prompt, and stays in the record."""

    reply_id: Clear[str]
    stage: Clear[Stage]
    guardrail: str
    reason: str


class FollowUpsSuggested(Event):
    """The model suggested questions that the user might ask next."""

    reply_id: Clear[str]
    follow_ups: tuple[str, ...]


CallEvent: TypeAlias = ToolCallRequested | ActionRequested | InputRequested | InputGiven | ToolCallEnded
StepEvent: TypeAlias = CallEvent | CheckRequested | CheckEnded | ReplyRetracted | FollowUpsSuggested
