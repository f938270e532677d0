"""A Messages request, as ours."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from minutebook_events.base import JsonObject
from minutebook_events.chat.commands import Draft
from minutebook_events.json_values import without_nulls
from minutebook_events.options import NamedTool, Options, OutputFormat, StopString
from minutebook_events.parts import text_of
from minutebook_gateway.anthropic.blocks import TextBlock, Turn
from minutebook_gateway.web.fields import AnyCaseEffort, Lenient, Tunable, text_as_list


class Tool(Lenient):
    type: str = "custom"
    name: str
    description: str | None = None
    input_schema: JsonObject | None = None
    strict: bool | None = None

    @model_validator(mode="after")
    def _is_the_clients(self) -> "Tool":
        if self.type != "custom":
            raise ValueError(f"the built-in tool type {self.type!r} is not supported")
        return self

    def function(self) -> JsonObject:
        return without_nulls(
            name=self.name, description=self.description, parameters=self.input_schema, strict=self.strict
        )


class ToolChoice(Lenient):
    type: Literal["auto", "any", "tool", "none"]
    name: str = ""
    disable_parallel_tool_use: bool = False

    def options(self) -> dict[str, Any]:
        choice = {"any": "required", "tool": NamedTool(name=self.name)}.get(self.type, self.type)
        return {"tool_choice": choice, "parallel_tool_calls": False if self.disable_parallel_tool_use else None}


class Format(Lenient):
    type: Literal["json_schema"]
    json_schema: JsonObject = Field(alias="schema")


class OutputConfig(Lenient):
    effort: AnyCaseEffort | None = None
    format: Format | None = None


class Prompt(Tunable):
    model: str | None = None
    system: Annotated[list[TextBlock], BeforeValidator(text_as_list)] = Field(default_factory=list)
    messages: list[Turn] = Field(min_length=1, max_length=20_000)
    tools: list[Tool] = Field(default_factory=list)
    tool_choice: ToolChoice | None = None
    output_config: OutputConfig = OutputConfig()
    output_format: Format | None = None
    stop_sequences: list[StopString] = Field(default_factory=list, max_length=64)
    mcp_servers: list[Any] = Field(default_factory=list, max_length=0)

    def drafts(self) -> list[Draft]:
        system = [Draft("system", parts)] if text_of(parts := tuple(block.part() for block in self.system)) else []
        return [*system, *(draft for turn in self.messages for draft in turn.drafts())]

    def options(self, **more: Any) -> Options:
        format = self.output_config.format or self.output_format
        return self.tuned(
            tools=[tool.function() for tool in self.tools],
            stop=self.stop_sequences or None,
            reasoning_effort=self.output_config.effort,
            output_format=format and OutputFormat(json_schema=format.json_schema, strict=True),
            continue_last=self.messages[-1].role == "assistant",
            **(self.tool_choice.options() if self.tool_choice else {}),
            **more,
        )


class MessageRequest(Prompt):
    max_tokens: int
    stream: bool = False
