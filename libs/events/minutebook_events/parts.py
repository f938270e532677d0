"""The typed pieces that a message is made of."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import Field

from minutebook_events.base import JsonObject, Value
from minutebook_events.json_text import object_in

Role: TypeAlias = Literal["system", "developer", "user", "assistant", "tool"]


class Text(Value):
    type: Literal["text"] = "text"
    text: str


class Reasoning(Value):
    type: Literal["reasoning"] = "reasoning"
    text: str


class Image(Value):
    """Here and in File, a `url` that begins `stored:` names bytes that are kept with the chat."""

    type: Literal["image"] = "image"
    url: str
    detail: str | None = None
    id: str | None = Field(None, description="Of a generated image.")


class File(Value):
    type: Literal["file"] = "file"
    url: str
    name: str | None = None


Content: TypeAlias = Annotated[Text | Image | File, Field(discriminator="type")]


class ToolCall(Value):
    type: Literal["tool_call"] = "tool_call"
    id: str
    name: str
    arguments: str = Field(description="JSON text, exactly as the model wrote it.")


class ToolResult(Value):
    type: Literal["tool_result"] = "tool_result"
    call_id: str
    content: tuple[Content, ...]
    is_error: bool = False


class Widget(Value):
    """One whose `id` came earlier on the path takes that one's place."""

    type: Literal["widget"] = "widget"
    id: str
    tree: JsonObject
    copy_text: str | None = None


class Citation(Value):
    """A source for a span of the text part before it or, if a tool cited it, for the answer that follows."""

    type: Literal["citation"] = "citation"
    title: str
    url: str | None = None
    filename: str | None = None
    description: str | None = None
    start: int | None = None
    end: int | None = None


class Task(Value):
    title: str
    content: str | None = None
    icon: str | None = None
    done: bool = True


class Workflow(Value):
    """The tasks that a tool went through, under its own summary."""

    type: Literal["workflow"] = "workflow"
    id: str
    tasks: tuple[Task, ...] = ()
    summary: str | None = None
    icon: str | None = None


class HiddenContext(Value):
    """Given to the model, and never shown to the user."""

    type: Literal["hidden_context"] = "hidden_context"
    content: Any = None


class Summary(Value):
    """In a prompt, it stands in for everything before it."""

    type: Literal["summary"] = "summary"
    text: str


Part: TypeAlias = Annotated[
    Text | Reasoning | Image | File | ToolCall | ToolResult | Widget | Workflow | Citation | HiddenContext | Summary,
    Field(discriminator="type"),
]


def text_of(parts: Iterable[Part]) -> str:
    return "".join(part.text for part in parts if isinstance(part, Text))


def reasoning_of(parts: Iterable[Part]) -> str:
    return "".join(part.text for part in parts if isinstance(part, Reasoning))


def length_of(part: Part) -> int:
    """How many characters a model wrote, or would read, for this part itself."""
    if isinstance(part, Text | Reasoning):
        return len(part.text)
    return len(part.name) + len(part.arguments) if isinstance(part, ToolCall) else 0


def can_be_whole(part: Part) -> bool:
    """False for a call whose arguments were cut off, or never were a JSON object."""
    return not isinstance(part, ToolCall) or object_in(part.arguments) is not None
