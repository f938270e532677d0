"""`context_management`: what a caller asks to have cleared from its own history, before the model reads it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias

from pydantic import BeforeValidator, Discriminator, Field, Tag

from minutebook_events.base import JsonObject
from minutebook_events.chat.commands import MessageDraft
from minutebook_events.chat.events import Purpose
from minutebook_events.outcome import estimate_tokens
from minutebook_events.parts import Part, Reasoning, Summary, Text, ToolCall, ToolResult, length_of, with_contents
from minutebook_gateway.web.fields import LenientModel

_CLEARED = (Text(text="This result has been cleared, to save room."),)

_Cleared: TypeAlias = tuple[Sequence[MessageDraft], dict[str, int]]
"""The history, and the counts that the answer reports."""


class TurnCount(LenientModel):
    type: Literal["thinking_turns", "all"]
    value: int = Field(1, ge=1)


class Amount(LenientModel):
    type: Literal["input_tokens", "tool_uses"]
    value: int = Field(ge=0)


class ClearThinking(LenientModel):
    type: Literal["clear_thinking_20251015"]
    keep: Annotated[TurnCount, BeforeValidator(lambda keep: {"type": keep} if isinstance(keep, str) else keep)] = (
        TurnCount(type="thinking_turns")
    )

    def applied(self, drafts: Sequence[MessageDraft]) -> _Cleared:
        """Clears the reasoning of older turns.

        A turn runs from one message of the user's to the next, through any rounds of tool calls.
        """
        began, beginnings = 0, dict[int, None]()
        for index, draft in enumerate(drafts):
            began = index if draft.role == "user" and drafts[max(index - 1, 0)].role != "tool" else began
            if any(isinstance(part, Reasoning) for part in draft.parts):
                beginnings[began] = None
        if self.keep.type == "all" or len(beginnings) <= self.keep.value:
            return drafts, {}
        kept = list(beginnings)[-self.keep.value]
        older = _changed(drafts[:kept], lambda part: None if isinstance(part, Reasoning) else part)
        return [*older, *drafts[kept:]], {"cleared_thinking_turns": len(beginnings) - self.keep.value}


class ClearToolUses(LenientModel):
    type: Literal["clear_tool_uses_20250919"]
    trigger: Amount = Amount(type="input_tokens", value=100_000)
    keep: Amount = Amount(type="tool_uses", value=3)
    clear_at_least: Amount = Amount(type="input_tokens", value=0)
    exclude_tools: set[str] = Field(default_factory=set)
    clear_tool_inputs: bool | set[str] = False

    def applied(self, drafts: Sequence[MessageDraft]) -> _Cleared:
        calls = [part for draft in drafts for part in draft.parts if isinstance(part, ToolCall)]
        tokens = _tokens(drafts)
        if (len(calls) if self.trigger.type == "tool_uses" else tokens) <= self.trigger.value:
            return drafts, {}
        old = {call.id for call in calls[: max(len(calls) - self.keep.value, 0)] if call.name not in self.exclude_tools}

        def cleared(part: Part) -> Part:
            if isinstance(part, ToolResult) and part.call_id in old:
                return part.model_copy(update={"content": _CLEARED})
            if isinstance(part, ToolCall) and part.id in old and self._clears_input_of(part.name):
                return part.model_copy(update={"arguments": "{}"})
            return part

        edited = _changed(drafts, cleared)
        is_worthwhile = old and max(tokens - _tokens(edited), 0) >= self.clear_at_least.value
        return (edited, {"cleared_tool_uses": len(old)}) if is_worthwhile else (drafts, {})

    def _clears_input_of(self, tool: str) -> bool:
        return self.clear_tool_inputs if isinstance(self.clear_tool_inputs, bool) else tool in self.clear_tool_inputs


class Compact(LenientModel):
    type: Literal["compact_20260112"]
    trigger: Amount = Amount(type="input_tokens", value=150_000)
    pause_after_compaction: bool = False
    instructions: str = ""


class OtherEdit(LenientModel):
    """An edit that only a server of the same API can make."""

    type: str


def _tag(edit: Any) -> str:
    kind = edit.get("type") if isinstance(edit, dict) else getattr(edit, "type", None)
    return str(kind) if kind in ("clear_thinking_20251015", "clear_tool_uses_20250919", "compact_20260112") else "other"


Edit: TypeAlias = Annotated[
    Annotated[ClearThinking, Tag("clear_thinking_20251015")]
    | Annotated[ClearToolUses, Tag("clear_tool_uses_20250919")]
    | Annotated[Compact, Tag("compact_20260112")]
    | Annotated[OtherEdit, Tag("other")],
    Discriminator(_tag),
]


class EditedHistory(NamedTuple):
    drafts: Sequence[MessageDraft]
    reports: list[JsonObject]
    purpose: Purpose
    """Whether a compaction is due."""


class ContextManagement(LenientModel):
    edits: list[Edit] = Field(default_factory=list, max_length=8)

    def applied(self, drafts: Sequence[MessageDraft]) -> EditedHistory:
        reports: list[JsonObject] = []
        purpose: Purpose = "answer"
        for edit in self.edits:
            if isinstance(edit, ClearThinking | ClearToolUses):
                before, (drafts, counts) = drafts, edit.applied(drafts)
                if counts:
                    cleared = max(_tokens(before) - _tokens(drafts), 0)
                    reports.append({"type": edit.type, **counts, "cleared_input_tokens": cleared})
        for edit in self.edits:
            if isinstance(edit, Compact) and _tokens(drafts) > edit.trigger.value:
                purpose = "summary" if edit.pause_after_compaction else "summary_then_answer"
        return EditedHistory(drafts, reports, purpose)


def _changed(drafts: Sequence[MessageDraft], change: Callable[[Part], Part | None]) -> list[MessageDraft]:
    changed = ((draft, tuple(filter(None, map(change, draft.parts)))) for draft in drafts)
    return [draft if parts == draft.parts else replace(draft, parts=parts) for draft, parts in changed]


def _tokens(drafts: Sequence[MessageDraft]) -> int:
    """Counts from the last summary, which stands in for all that is before it."""
    parts = [part for draft in drafts for part in draft.parts]
    if summaries := [index for index, part in enumerate(parts) if isinstance(part, Summary)]:
        parts = [Text(text=part.text) if isinstance(part, Summary) else part for part in parts[summaries[-1] :]]
    return estimate_tokens(sum(map(length_of, with_contents(parts))))
