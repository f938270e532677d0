"""Anthropic's content blocks, as our parts. Whatever a part does not model is kept in its opaque data."""

import json
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BeforeValidator, Discriminator, Field, Tag, model_validator

from minutebook_events.base import JsonObject
from minutebook_events.chat.commands import MessageDraft
from minutebook_events.opaque import Opaque
from minutebook_events.parts import File, Image, OpaqueBlock, Part, Reasoning, Text, ToolCall, ToolResult
from minutebook_formats.upstream.messages.marks import API, RESENT, TURN, without_marks
from minutebook_gateway.doors.anthropic.signatures import is_ours, reasoning_in
from minutebook_gateway.web.fields import AnyCaseEffort, LenientModel, text_as_list


class AnthropicModel(LenientModel):
    def sent(self, *without: str) -> JsonObject:
        """Returns the fields that the client sent, except those named."""
        if not self.model_extra and self.model_fields_set.issubset(without):
            return {}
        return without_marks(self.model_dump(by_alias=True, exclude_unset=True, exclude=set(without)))


def _opaque(fields: JsonObject) -> tuple[Opaque, ...]:
    return (Opaque(api=API, fields=fields),) if fields else ()


class TextBlock(AnthropicModel):
    type: Literal["text"]
    text: str

    def part(self) -> Text:
        return Text(text=self.text, opaque=_opaque(self.sent("type", "text")))


class InlineSource(LenientModel):
    type: Literal["base64", "text"]
    media_type: str
    data: str

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.data}"


class UrlSource(LenientModel):
    type: Literal["url"]
    url: str


Source: TypeAlias = Annotated[InlineSource | UrlSource, Field(discriminator="type")]


class ImageBlock(AnthropicModel):
    type: Literal["image"]
    source: Source

    def part(self) -> Image:
        return Image(url=self.source.url, opaque=_opaque(self.sent("type", "source")))


class DocumentBlock(AnthropicModel):
    type: Literal["document"]
    source: Source
    title: str | None = None
    context: str = ""
    citations: JsonObject = Field(default_factory=dict)

    def part(self) -> Text | File:
        if self.source.type == "text":
            text = f"{self.title}\n\n{self.source.data}" if self.title else self.source.data
            return Text(text=text, opaque=_opaque(self.sent()))
        return File(url=self.source.url, name=self.title, opaque=_opaque(self.sent("type", "source", "title")))


class ThinkingBlock(AnthropicModel):
    type: Literal["thinking", "redacted_thinking"]
    thinking: str = ""
    signature: str = ""

    def part(self) -> Reasoning:
        if self.type == "redacted_thinking":
            return Reasoning(text="", opaque=_opaque(self.sent() | {RESENT: True}))
        if is_ours(self.signature):
            return Reasoning(text=self.thinking or reasoning_in(self.signature))
        return Reasoning(text=self.thinking, opaque=_opaque(self.sent("type", "thinking") | {RESENT: True}))


class ToolUseBlock(AnthropicModel):
    type: Literal["tool_use"]
    id: str
    name: str
    input: JsonObject = Field(default_factory=dict)

    def part(self) -> ToolCall:
        arguments, rest = json.dumps(self.input, ensure_ascii=False), self.sent("type", "id", "name", "input")
        return ToolCall(id=self.id, name=self.name, arguments=arguments, opaque=_opaque(rest))


class ToolReference(AnthropicModel):
    type: Literal["tool_reference"]
    tool_name: str

    def part(self) -> Text:
        return Text(text=f"The tool {self.tool_name} can be called.", opaque=_opaque(self.sent()))


class OtherBlock(AnthropicModel):
    """A block that only a server of the same API can read."""

    type: str

    def part(self) -> OpaqueBlock:
        """The mark for the cache is kept apart, because it moves, and the block must be recognised without it."""
        return OpaqueBlock(opaque=_opaque(self.sent("cache_control")) + _opaque(self.extras("cache_control")))


def _tagged(*known: str) -> Discriminator:
    def tag(block: Any) -> str:
        fields = block if isinstance(block, dict) else getattr(block, "__dict__", {})
        kind, source = fields.get("type"), fields.get("source")
        is_elsewhere = isinstance(source, dict) and source.get("type") not in (None, "base64", "text", "url")
        kind = "thinking" if kind == "redacted_thinking" else kind
        return str(kind) if kind in known and not is_elsewhere else "other"

    return Discriminator(tag)


ResultBlock: TypeAlias = Annotated[
    Annotated[TextBlock, Tag("text")]
    | Annotated[ImageBlock, Tag("image")]
    | Annotated[DocumentBlock, Tag("document")]
    | Annotated[ToolReference, Tag("tool_reference")]
    | Annotated[OtherBlock, Tag("other")],
    _tagged("text", "image", "document", "tool_reference"),
]


class ToolResultBlock(AnthropicModel):
    type: Literal["tool_result"]
    tool_use_id: str
    content: Annotated[list[ResultBlock], BeforeValidator(text_as_list)] = Field(default_factory=list)
    is_error: bool = False

    def part(self, *, passed_on: bool) -> ToolResult:
        content = tuple(_parts_of(self.content, passed_on=passed_on))
        rest = _opaque(self.sent("type", "tool_use_id", "content"))
        return ToolResult(call_id=self.tool_use_id, content=content, is_error=self.is_error, opaque=rest)


Block: TypeAlias = Annotated[
    Annotated[TextBlock, Tag("text")]
    | Annotated[ImageBlock, Tag("image")]
    | Annotated[DocumentBlock, Tag("document")]
    | Annotated[ThinkingBlock, Tag("thinking")]
    | Annotated[ToolUseBlock, Tag("tool_use")]
    | Annotated[ToolResultBlock, Tag("tool_result")]
    | Annotated[OtherBlock, Tag("other")],
    _tagged("text", "image", "document", "thinking", "tool_use", "tool_result"),
]


def _parts_of(blocks: Iterable[Block | ResultBlock], *, passed_on: bool) -> Iterator[Part]:
    for block in blocks:
        if isinstance(block, DocumentBlock) and block.context and not passed_on:
            yield Text(text=f"{block.context}\n\n")
        yield block.part(passed_on=passed_on) if isinstance(block, ToolResultBlock) else block.part()


class TurnConfig(LenientModel):
    effort: AnyCaseEffort | None = None


class InputMessage(AnthropicModel):
    role: Literal["user", "assistant", "system"]
    content: Annotated[list[Block], BeforeValidator(text_as_list)] = Field(default_factory=list)
    clear_at: Literal["next_user_message", "never"] = "never"
    output_config: TurnConfig = TurnConfig()

    @model_validator(mode="after")
    def _has_content(self) -> "InputMessage":
        if "content" not in self.model_fields_set and self.role != "system":
            raise ValueError("`content` is required")
        return self

    def blocks(self) -> Iterator[Block | ResultBlock]:
        """Includes those inside tool results."""
        for block in self.content:
            yield from block.content if isinstance(block, ToolResultBlock) else (block,)

    def drafts(self, *, passed_on: bool) -> Iterator[MessageDraft]:
        """Converts a turn to messages.

        Anthropic puts tool results in a user's turn, and we store them as separate messages.
        """
        parts = list(_parts_of(self.content, passed_on=passed_on))
        if self.role == "system" and passed_on:
            first = parts[0] if parts else Text(text="")
            marked = (*getattr(first, "opaque", ()), *_opaque({TURN: self.sent("role", "content")}))
            parts[:1] = [first.model_copy(update={"opaque": marked})]
        if not parts and self.role != "system":
            yield MessageDraft(self.role, ())
        for are_results, group in groupby(parts, lambda part: isinstance(part, ToolResult)):
            yield MessageDraft("tool" if are_results else self.role, tuple(group))
