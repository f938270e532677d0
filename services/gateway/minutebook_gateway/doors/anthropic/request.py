"""The shape of a Messages request."""

import json
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ModelWrapValidatorHandler, PrivateAttr, model_validator

from minutebook_events.base import JsonObject
from minutebook_events.json_values import without_nulls
from minutebook_events.options import NamedTool, StopString
from minutebook_gateway.doors.anthropic.blocks import AnthropicModel, InputMessage, TextBlock
from minutebook_gateway.doors.anthropic.context_edits import ContextManagement
from minutebook_gateway.web.fields import AnyCaseEffort, LenientModel, SamplingRequest, text_as_list


class Tool(AnthropicModel):
    """A function of the client's, or one of the vendor's own tools."""

    type: str = "custom"
    name: str = ""
    description: str | None = None
    input_schema: JsonObject | None = None
    strict: bool | None = None
    input_examples: list[JsonObject] = Field(default_factory=list)
    allowed_callers: list[str] = Field(default_factory=lambda: ["direct"])

    @property
    def is_function(self) -> bool:
        return self.type == "custom"

    def function(self, *, with_examples: bool) -> JsonObject:
        examples = self.input_examples if with_examples else ()
        lines = [f"Example input: {json.dumps(each, ensure_ascii=False)}" for each in examples]
        description = "\n".join([self.description or "", *lines]).lstrip() if lines else self.description
        return without_nulls(name=self.name, description=description, parameters=self.input_schema, strict=self.strict)

    def rest(self) -> JsonObject:
        """Returns what `function` leaves out."""
        return self.sent("description", "input_schema", "strict") if self.is_function else self.sent()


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


class PromptRequest(SamplingRequest):
    model: str | None = None
    system: Annotated[list[TextBlock], BeforeValidator(text_as_list)] = Field(default_factory=list)
    messages: list[InputMessage] = Field(min_length=1, max_length=20_000)
    tools: list[Tool] = Field(default_factory=list)
    tool_choice: ToolChoice | None = None
    output_config: OutputConfig = OutputConfig()
    output_format: Format | None = None
    stop_sequences: list[StopString] = Field(default_factory=list, max_length=64)
    mcp_servers: list[Any] = Field(default_factory=list)
    context_management: ContextManagement = ContextManagement()
    _as_written: JsonObject = PrivateAttr(default_factory=dict)

    @model_validator(mode="wrap")
    @classmethod
    def _keeping_the_json(cls, fields: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        request = validate(fields)
        request._as_written = fields
        return request

    def as_written(self, names: Iterable[str]) -> JsonObject:
        """Returns those fields as they were before parsing gave them one spelling."""
        return without_nulls(**{name: self._as_written.get(name) for name in names})


class MessageRequest(PromptRequest):
    max_tokens: int
    stream: bool = False
