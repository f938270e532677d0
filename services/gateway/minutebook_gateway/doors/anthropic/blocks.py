"""Anthropic's content blocks, as our parts."""

import json
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Annotated, Literal, TypeAlias

from pydantic import BeforeValidator, Field, model_validator

from minutebook_events.base import JsonObject
from minutebook_events.chat.commands import MessageDraft
from minutebook_events.parts import File, Image, Part, Reasoning, Text, ToolCall, ToolResult
from minutebook_gateway.doors.anthropic.signatures import reasoning_in
from minutebook_gateway.web.fields import AnyCaseEffort, LenientModel, text_as_list


class TextBlock(LenientModel):
    type: Literal["text"]
    text: str

    def part(self) -> Text:
        return Text(text=self.text)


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


class ImageBlock(LenientModel):
    type: Literal["image"]
    source: Source

    def part(self) -> Image:
        return Image(url=self.source.url)


class DocumentBlock(LenientModel):
    type: Literal["document"]
    source: Source
    title: str | None = None
    context: str = ""
    citations: JsonObject = Field(default_factory=dict)

    @model_validator(mode="after")
    def _wants_no_citations(self) -> "DocumentBlock":
        if self.citations.get("enabled"):
            raise ValueError("a document's `citations` are not supported")
        return self

    def part(self) -> Text | File:
        if self.source.type == "text":
            return Text(text=f"{self.title}\n\n{self.source.data}" if self.title else self.source.data)
        return File(url=self.source.url, name=self.title)


class ThinkingBlock(LenientModel):
    type: Literal["thinking", "redacted_thinking"]
    thinking: str = ""
    signature: str = ""

    def part(self) -> Reasoning:
        return Reasoning(text=self.thinking or reasoning_in(self.signature))


class ToolUseBlock(LenientModel):
    type: Literal["tool_use"]
    id: str
    name: str
    input: JsonObject = Field(default_factory=dict)

    def part(self) -> ToolCall:
        return ToolCall(id=self.id, name=self.name, arguments=json.dumps(self.input, ensure_ascii=False))


class ToolReference(LenientModel):
    type: Literal["tool_reference"]
    tool_name: str

    def part(self) -> Text:
        return Text(text=f"The tool {self.tool_name} can be called.")


ResultBlock: TypeAlias = Annotated[TextBlock | ImageBlock | DocumentBlock | ToolReference, Field(discriminator="type")]


class ToolResultBlock(LenientModel):
    type: Literal["tool_result"]
    tool_use_id: str
    content: Annotated[list[ResultBlock], BeforeValidator(text_as_list)] = Field(default_factory=list)
    is_error: bool = False

    def part(self) -> ToolResult:
        content = tuple(_parts_of(self.content))
        return ToolResult(call_id=self.tool_use_id, content=content, is_error=self.is_error)


Block: TypeAlias = Annotated[
    TextBlock | ImageBlock | DocumentBlock | ThinkingBlock | ToolUseBlock | ToolResultBlock, Field(discriminator="type")
]


def _parts_of(blocks: Iterable[Block | ResultBlock]) -> Iterator[Part]:
    for block in blocks:
        if isinstance(block, DocumentBlock) and block.context:
            yield Text(text=f"{block.context}\n\n")
        yield block.part()


class TurnConfig(LenientModel):
    effort: AnyCaseEffort | None = None


class InputMessage(LenientModel):
    role: Literal["user", "assistant", "system"]
    content: Annotated[list[Block], BeforeValidator(text_as_list)]
    clear_at: Literal["next_user_message", "never"] = "never"
    output_config: TurnConfig = TurnConfig()

    def drafts(self) -> Iterator[MessageDraft]:
        """Converts a turn to messages.

        Anthropic puts tool results in a user's turn, and we store them as separate messages.
        """
        parts = list(_parts_of(self.content))
        if not parts and self.role != "system":
            yield MessageDraft(self.role, ())
        for are_results, group in groupby(parts, lambda part: isinstance(part, ToolResult)):
            yield MessageDraft("tool" if are_results else self.role, tuple(group))
