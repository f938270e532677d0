"""The typed pieces that a message is made of."""

from collections.abc import Iterable
from operator import not_
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import Field

from minutebook_events.base import JsonObject, Value
from minutebook_events.json_text import json_object_in
from minutebook_events.opaque import Opaques

Role: TypeAlias = Literal["system", "developer", "user", "assistant", "tool"]
FileId: TypeAlias = Annotated[str, Field(pattern=r"^[!-~]{1,100}$")]
Version: TypeAlias = Annotated[int, Field(ge=0, lt=2**31)]

STORED = "stored:"
"""Begins the URL of bytes that are kept with the chat. It names no chat, so it can never reach another's bytes."""


class Text(Value):
    type: Literal["text"] = "text"
    text: str
    opaque: Opaques = ()


class Reasoning(Value):
    type: Literal["reasoning"] = "reasoning"
    text: str
    opaque: Opaques = ()


class FileVersion(Value):
    """One version of a stored file."""

    file_id: FileId
    version: Version


class Image(Value):
    type: Literal["image"] = "image"
    url: str
    detail: str | None = None
    id: str | None = Field(None, description="Of a generated image.")
    shown_url: str | None = Field(None, description="Where a plug-in has put it for the user to see.")
    name: str | None = None
    media_type: str | None = None
    attachment_id: str | None = None
    copy_of: FileVersion | None = Field(None, exclude_if=not_)
    opaque: Opaques = ()


class File(Value):
    type: Literal["file"] = "file"
    url: str
    name: str | None = None
    media_type: str | None = None
    attachment_id: str | None = None
    copy_of: FileVersion | None = Field(None, exclude_if=not_)
    opaque: Opaques = ()


class OpaqueBlock(Value):
    """A block that only its own API understands, such as the call of a vendor's tool, or that call's result."""

    type: Literal["opaque_block"] = "opaque_block"
    opaque: Opaques = ()


class Quote(Value):
    """Earlier text that the user is asking about."""

    type: Literal["quote"] = "quote"
    text: str


class Mention(Value):
    """Something of the user's that they named with an @."""

    type: Literal["mention"] = "mention"
    id: str
    text: str
    data: JsonObject = Field(default_factory=dict)
    group: str | None = None
    interactive: bool = False
    resolved: str | None = Field(None, description="What a plug-in says it stands for.")


Content: TypeAlias = Annotated[Text | Image | File | OpaqueBlock, Field(discriminator="type")]


class ToolCall(Value):
    type: Literal["tool_call"] = "tool_call"
    id: str
    name: str
    arguments: str = Field(description="JSON text, exactly as the model wrote it.")
    opaque: Opaques = ()


class ToolResult(Value):
    type: Literal["tool_result"] = "tool_result"
    call_id: str
    content: tuple[Content, ...]
    is_error: bool = False
    opaque: Opaques = ()


class Widget(Value):
    """A piece of interface that a tool shows. It replaces any earlier widget on the path with the same `id`."""

    type: Literal["widget"] = "widget"
    id: str
    tree: JsonObject
    copy_text: str | None = None


class PassageSource(Value):
    """Where a passage is from: a version of a stored file, or else an attachment of the chat."""

    number: int = Field(description="What the model calls it, within one reply.")
    file_id: FileId | None = None
    version: Version | None = None
    collection_id: str | None = None
    attachment: str | None = Field(None, description="The key of an attachment of the chat.")
    page: int | None = Field(None, description="The number of its page or slide.")
    place: str | None = Field(None, description="Such as `page 3` or `sheet 'Sales'`.")
    span: tuple[int, int, int] | None = Field(None, description="A section of the file's text, and a range in that.")
    score: float = 0
    attributes: JsonObject = Field(default_factory=dict, description="The file's, in its collection.")


class Citation(Value):
    """A source for a span of the text before it or, if a tool cited it, for the answer that follows.

    `start` and `end` count characters over the text parts since the last run of citations, within one completion.
    """

    type: Literal["citation"] = "citation"
    title: str
    url: str | None = None
    filename: str | None = None
    file_id: str | None = None
    entity_id: str | None = Field(None, description="Of a source that only the client's own code can open.")
    data: JsonObject | None = None
    description: str | None = None
    start: int | None = None
    end: int | None = None
    passage: PassageSource | None = Field(None, exclude_if=not_, description="Its text is the `description`.")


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
    seconds: float = 0


class HiddenContext(Value):
    """Given to the model, and never shown to the user."""

    type: Literal["hidden_context"] = "hidden_context"
    content: Any = None
    text: str | None = Field(None, description="A plug-in's wording of it.")


class Summary(Value):
    """In a prompt, it stands in for everything before it."""

    type: Literal["summary"] = "summary"
    text: str


Part: TypeAlias = Annotated[
    Text
    | Reasoning
    | Image
    | File
    | Quote
    | Mention
    | ToolCall
    | ToolResult
    | Widget
    | Workflow
    | Citation
    | HiddenContext
    | Summary
    | OpaqueBlock,
    Field(discriminator="type"),
]
Carrier: TypeAlias = Text | Reasoning | Image | File | ToolCall | ToolResult | OpaqueBlock
"""The parts that can carry opaque data."""


def without_opaque(part: Part) -> Part:
    """Returns the part without its opaque data. An OpaqueBlock keeps its first, which is the block itself."""
    if isinstance(part, OpaqueBlock):
        return part.model_copy(update={"opaque": part.opaque[:1]})
    if isinstance(part, ToolResult) and (part.opaque or any(each.opaque for each in part.content)):
        return part.model_copy(update={"opaque": (), "content": tuple(map(without_opaque, part.content))})
    if isinstance(part, Carrier) and part.opaque:
        return part.model_copy(update={"opaque": ()})
    return part


def with_contents(parts: Iterable[Part]) -> list[Part]:
    """The parts, and then those inside their tool results."""
    outer = list(parts)
    return outer + [inner for part in outer if type(part) is ToolResult for inner in part.content]


def text_of(parts: Iterable[Part]) -> str:
    return "".join(part.text for part in parts if isinstance(part, Text))


def text_with_mentions(parts: Iterable[Part]) -> str:
    """The text as its writer saw it, with its mentions in place."""
    return "".join(f"@{part.text}" if isinstance(part, Mention) else text_of([part]) for part in parts)


def reasoning_of(parts: Iterable[Part]) -> str:
    return "".join(part.text for part in parts if isinstance(part, Reasoning))


def length_of(part: Part) -> int:
    """How many characters a model wrote, or would read, for this part itself."""
    if type(part) is Text or type(part) is Reasoning:
        return len(part.text)
    return len(part.name) + len(part.arguments) if type(part) is ToolCall else 0


def has_valid_arguments(part: Part) -> bool:
    """False for a call whose arguments were cut off, or never were a JSON object."""
    return not isinstance(part, ToolCall) or json_object_in(part.arguments) is not None
