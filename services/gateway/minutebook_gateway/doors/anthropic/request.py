"""Parses a Messages request, and converts it to our types."""

import json
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from minutebook_events.base import JsonObject
from minutebook_events.chat.commands import MessageDraft
from minutebook_events.json_values import without_nulls
from minutebook_events.options import NamedTool, Options, OutputFormat, StopString
from minutebook_events.parts import text_of
from minutebook_gateway.doors.anthropic.blocks import InputMessage, TextBlock
from minutebook_gateway.doors.anthropic.context_edits import ContextManagement
from minutebook_gateway.web.fields import AnyCaseEffort, LenientModel, SamplingRequest, text_as_list

_UNSUPPORTED: dict[str, tuple[object, ...]] = {
    **dict.fromkeys(("compaction", "container", "thread"), ()),
    "resumption": ({"type": "disabled"},),
    "inference_geo": ("global",),
}
"""Each with the values at which it asks for nothing."""


class Tool(LenientModel):
    type: str = "custom"
    name: str
    description: str | None = None
    input_schema: JsonObject | None = None
    strict: bool | None = None
    input_examples: list[JsonObject] = Field(default_factory=list)
    allowed_callers: list[str] = Field(default_factory=lambda: ["direct"])

    @model_validator(mode="after")
    def _is_the_clients(self) -> "Tool":
        if self.type != "custom":
            raise ValueError(f"the built-in tool type {self.type!r} is not supported")
        if "direct" not in self.allowed_callers:
            raise ValueError("`allowed_callers` must have `direct`, since no code runs here to call the tool")
        return self

    def function(self) -> JsonObject:
        examples = [f"Example input: {json.dumps(each, ensure_ascii=False)}" for each in self.input_examples]
        description = "\n".join([self.description or "", *examples]).lstrip() if examples else self.description
        return without_nulls(name=self.name, description=description, parameters=self.input_schema, strict=self.strict)


class ToolChoice(LenientModel):
    type: Literal["auto", "any", "tool", "none"]
    name: str = ""
    disable_parallel_tool_use: bool = False

    def options(self) -> dict[str, Any]:
        choice = {"any": "required", "tool": NamedTool(name=self.name)}.get(self.type, self.type)
        return {"tool_choice": choice, "parallel_tool_calls": False if self.disable_parallel_tool_use else None}


class Format(LenientModel):
    type: Literal["json_schema"]
    json_schema: JsonObject = Field(alias="schema")


class OutputConfig(LenientModel):
    effort: AnyCaseEffort | None = None
    format: Format | None = None

    @model_validator(mode="after")
    def _has_no_budget(self) -> "OutputConfig":
        if self.extras("task_budget"):
            raise ValueError("`task_budget` is not supported")
        return self


class PromptRequest(SamplingRequest):
    model: str | None = None
    system: Annotated[list[TextBlock], BeforeValidator(text_as_list)] = Field(default_factory=list)
    messages: list[InputMessage] = Field(min_length=1, max_length=20_000)
    tools: list[Tool] = Field(default_factory=list)
    tool_choice: ToolChoice | None = None
    output_config: OutputConfig = OutputConfig()
    output_format: Format | None = None
    stop_sequences: list[StopString] = Field(default_factory=list, max_length=64)
    mcp_servers: list[Any] = Field(default_factory=list, max_length=0)
    context_management: ContextManagement = ContextManagement()

    @model_validator(mode="after")
    def _is_supported(self) -> "PromptRequest":
        for name, value in self.extras(*_UNSUPPORTED).items():
            if value not in _UNSUPPORTED[name]:
                raise ValueError(f"`{name}` is not supported")
        return self

    def drafts(self) -> Sequence[MessageDraft]:
        system = (
            [MessageDraft("system", parts)] if text_of(parts := tuple(block.part() for block in self.system)) else []
        )
        last_asked = max((index for index, turn in enumerate(self.messages) if turn.role == "user"), default=0)
        turns = (turn for index, turn in enumerate(self.messages) if turn.clear_at == "never" or index >= last_asked)
        drafts: Sequence[MessageDraft] = [*system, *(draft for turn in turns for draft in turn.drafts())]
        for edit in self.context_management.edits:
            drafts = edit.applied(drafts)
        return drafts

    def options(self, **more: Any) -> Options:
        format = self.output_config.format or self.output_format
        efforts = (turn.output_config.effort for turn in reversed(self.messages))
        return self.to_options(
            tools=[tool.function() for tool in self.tools],
            stop=self.stop_sequences or None,
            reasoning_effort=next(filter(None, efforts), self.output_config.effort),
            output_format=format and OutputFormat(json_schema=format.json_schema, strict=True),
            continue_last=self.messages[-1].role == "assistant",
            **(self.tool_choice.options() if self.tool_choice else {}),
            **more,
        )


class MessageRequest(PromptRequest):
    max_tokens: int
    stream: bool = False
