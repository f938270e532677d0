"""The turns of a Messages request, as our messages."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import groupby
from typing import Annotated, Literal, TypeAlias

from pydantic import BeforeValidator, Field, Tag, model_validator

from minutebook_events.chat.commands import MessageDraft
from minutebook_events.parts import Part, Summary, Text, ToolResult
from minutebook_formats.upstream.messages.marks import TURN
from minutebook_gateway.doors.anthropic import search_blocks
from minutebook_gateway.doors.anthropic.blocks import (
    AnthropicModel,
    ImageBlock,
    OtherBlock,
    TextBlock,
    ThinkingBlock,
    ToolReference,
    ToolUseBlock,
    opaque_of,
    tagged,
)
from minutebook_gateway.doors.anthropic.citations import Passages
from minutebook_gateway.doors.anthropic.documents import DocumentBlock, SearchResultBlock
from minutebook_gateway.doors.anthropic.tools import ToolChange
from minutebook_gateway.web.fields import AnyCaseEffort, LenientModel, text_as_list
from minutebook_gateway.web.search_options import SEARCH

PartCleaner: TypeAlias = Callable[[Part], Part]

ResultBlock: TypeAlias = Annotated[
    Annotated[TextBlock, Tag("text")]
    | Annotated[ImageBlock, Tag("image")]
    | Annotated[DocumentBlock, Tag("document")]
    | Annotated[SearchResultBlock, Tag("search_result")]
    | Annotated[ToolReference, Tag("tool_reference")]
    | Annotated[OtherBlock, Tag("other")],
    tagged("text", "image", "document", "search_result", "tool_reference"),
]


class ToolResultBlock(AnthropicModel):
    type: Literal["tool_result"]
    tool_use_id: str
    content: Annotated[list[ResultBlock], BeforeValidator(text_as_list)] = Field(default_factory=list)
    is_error: bool = False

    def part(self, passages: Passages | None) -> ToolResult:
        content = tuple(_parts_of(self.content, passages))
        rest = opaque_of(self.sent("type", "tool_use_id", "content"))
        return ToolResult(call_id=self.tool_use_id, content=content, is_error=self.is_error, opaque=rest)


Block: TypeAlias = Annotated[
    Annotated[TextBlock, Tag("text")]
    | Annotated[ImageBlock, Tag("image")]
    | Annotated[DocumentBlock, Tag("document")]
    | Annotated[SearchResultBlock, Tag("search_result")]
    | Annotated[ThinkingBlock, Tag("thinking")]
    | Annotated[ToolUseBlock, Tag("tool_use")]
    | Annotated[ToolResultBlock, Tag("tool_result")]
    | Annotated[ToolChange, Tag("tool_addition")]
    | Annotated[OtherBlock, Tag("other")],
    tagged("text", "image", "document", "search_result", "thinking", "tool_use", "tool_result", "tool_addition"),
]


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

    @cached_property
    def blocks(self) -> list[Block | ResultBlock]:
        """Includes those inside tool results, documents and search results."""
        blocks: list[Block | ResultBlock] = []
        for outer in self.content:
            for block in outer.content if isinstance(outer, ToolResultBlock) else (outer,):
                blocks += [block, *block.pieces] if isinstance(block, DocumentBlock | SearchResultBlock) else [block]
        return blocks

    @cached_property
    def has_passages(self) -> bool:
        return any(isinstance(block, DocumentBlock | SearchResultBlock) for block in self.blocks)

    @cached_property
    def _known_drafts(self) -> dict[object, list[MessageDraft]]:
        return {}

    def drafts(self, passages: Passages | None, cleaned: PartCleaner | None) -> list[MessageDraft]:
        """They are kept for the next request that resends this turn, unless it has passages to number."""
        if (drafts := self._known_drafts.get(way := (passages is None, cleaned))) is None:
            drafts = list(self._drafts(passages, cleaned))
            if passages is None or not self.has_passages:
                self._known_drafts[way] = drafts
        return drafts

    def _drafts(self, passages: Passages | None, cleaned: PartCleaner | None) -> Iterator[MessageDraft]:
        """Converts a turn to messages. There are no `passages` for a model whose server speaks Messages.

        Anthropic puts tool results in a user's turn, and we store them as separate messages. The result of a search
        stays inside the answer that made it.
        """
        is_answer = self.role == "assistant"
        written = (_answers_parts if is_answer else _parts_of)(self.content, passages)
        parts = list(map(cleaned, written) if cleaned else written)
        if self.role == "system" and passages is None:
            first = parts[0] if parts else Text(text="")
            marked = (*getattr(first, "opaque", ()), *opaque_of({TURN: self.sent("role", "content")}))
            parts[:1] = [first.model_copy(update={"opaque": marked})]
        if not parts and self.role != "system":
            yield MessageDraft(self.role, ())
        for are_results, group in groupby(parts, lambda part: isinstance(part, ToolResult) and not is_answer):
            yield MessageDraft("tool" if are_results else self.role, tuple(group))


def _parts_of(blocks: Iterable[Block | ResultBlock], passages: Passages | None) -> Iterator[Part]:
    for block in blocks:
        if isinstance(block, ToolResultBlock):
            yield block.part(passages)
        elif passages is None:
            yield block.part()
        elif isinstance(block, DocumentBlock | SearchResultBlock):
            yield from block.imitated(passages)
        elif isinstance(block, OtherBlock) and block.type == "compaction":
            summary = block.extras("content").get("content")  # None where Anthropic failed to write one.
            yield from [Summary(text=summary)] if isinstance(summary, str) and summary else ()
        else:
            yield block.part()


def _answers_parts(blocks: list[Block], passages: Passages | None) -> Iterator[Part]:
    """A search becomes a call and its result, unless it is Anthropic's own and is going back there."""
    results = (block.sent() for block in blocks if block.type == search_blocks.RESULT)
    ids = {str(result.get("tool_use_id")) for result in results}
    searches = ids if passages is not None else set(filter(search_blocks.is_our_search, ids))
    for block in blocks:
        sent = block.sent() if searches and isinstance(block, OtherBlock) else {}
        if block.type == "server_tool_use" and sent.get("name") == SEARCH and str(sent.get("id")) in searches:
            yield search_blocks.call_in(sent)
        elif block.type == search_blocks.RESULT and str(sent.get("tool_use_id")) in searches:
            yield search_blocks.result_in(sent)
        else:
            yield from _parts_of([block], passages)
