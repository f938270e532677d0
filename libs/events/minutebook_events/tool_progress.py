"""The events of one running tool call. Like a completion's, they are kept for days, and its outcome for ever."""

from datetime import datetime
from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from minutebook_events.base import JsonObject, Value
from minutebook_events.parts import Citation, Content, HiddenContext, Image, Text, Widget, Workflow

ToolEnding: TypeAlias = Literal["done", "failed", "timed_out", "unknown", "denied", "deferred", "cancelled"]
ShownPart: TypeAlias = Annotated[
    Text | Widget | Workflow | Image | Citation | HiddenContext, Field(discriminator="type")
]

OUTCOME_UNKNOWN = "The process that ran this call was lost, so its outcome is unknown. It may have taken effect."


class ToolClaimed(Value):
    """A tools service took the call. From here on the tool may have acted."""

    type: Literal["ToolClaimed"] = "ToolClaimed"
    worker: str
    at: datetime


class ToolProgressed(Value):
    """A passing word on how the call is going. It is no part of the outcome."""

    type: Literal["ToolProgressed"] = "ToolProgressed"
    text: str
    icon: str | None = None
    details: JsonObject = Field(default_factory=dict, description="For a door that knows the tool.")


class PartShown(Value):
    """Replaces the part with the same `id`, if there is one. Unless `done`, more states of it will follow."""

    type: Literal["PartShown"] = "PartShown"
    part: ShownPart
    done: bool = True
    preview: tuple[int, int] | None = Field(None, description="Of a partial image: its index, and how many are due.")


class WidgetTextDelta(Value):
    """Adds to the `value` of one node of a widget that is not done."""

    type: Literal["WidgetTextDelta"] = "WidgetTextDelta"
    widget_id: str
    node_id: str
    text: str


class ToolClosed(Value):
    """The last event. `content` goes to the model; an action has none, and says whether the model is to answer."""

    type: Literal["ToolClosed"] = "ToolClosed"
    at: datetime
    ending: ToolEnding
    content: tuple[Content, ...] = ()
    details: JsonObject = Field(default_factory=dict, description="For a door that knows the tool.")
    then_answer: bool = False


ToolProgress: TypeAlias = ToolClaimed | ToolProgressed | PartShown | WidgetTextDelta | ToolClosed
