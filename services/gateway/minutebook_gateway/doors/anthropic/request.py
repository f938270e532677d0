"""The shape of a Messages request."""

from collections.abc import Iterable
from functools import cached_property
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, ModelWrapValidatorHandler, PrivateAttr, model_validator

from minutebook_events.base import JsonObject
from minutebook_events.json_values import without_nulls
from minutebook_events.options import StopString
from minutebook_gateway.doors.anthropic.blocks import TextBlock
from minutebook_gateway.doors.anthropic.context_edits import ContextManagement
from minutebook_gateway.doors.anthropic.tools import Tool, ToolChoice, loaded_tools
from minutebook_gateway.doors.anthropic.turns import Block, InputMessage, ResultBlock
from minutebook_gateway.web.fields import (
    MOST_MESSAGES,
    AnyCaseEffort,
    LenientModel,
    SamplingRequest,
    Thinking,
    text_as_list,
)


class Format(LenientModel):
    type: Literal["json_schema"]
    json_schema: JsonObject = Field(alias="schema")


class OutputConfig(LenientModel):
    effort: AnyCaseEffort | None = None
    format: Format | None = None


class AnyThinking(Thinking):
    """A kind that we do not know can still be passed on."""

    type: str  # type: ignore[assignment]

    @property
    def is_known(self) -> bool:
        return self.type in get_args(Thinking.model_fields["type"].annotation)


class PromptRequest(SamplingRequest):
    model: str | None = None
    system: Annotated[list[TextBlock], BeforeValidator(text_as_list)] = Field(default_factory=list)
    messages: list[InputMessage] = Field(min_length=1, max_length=MOST_MESSAGES)
    tools: list[Tool] = Field(default_factory=list)
    tool_choice: ToolChoice | None = None
    thinking: AnyThinking | None = None
    output_config: OutputConfig = Field(default_factory=OutputConfig)
    output_format: Format | None = None
    stop_sequences: list[StopString] = Field(default_factory=list, max_length=64)
    mcp_servers: list[Any] = Field(default_factory=list)
    context_management: ContextManagement = Field(default_factory=ContextManagement)
    _as_written: JsonObject = PrivateAttr(default_factory=dict)

    @model_validator(mode="wrap")
    @classmethod
    def _keeping_the_json(cls, fields: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        request = validate(fields)
        request._as_written = fields
        return request

    @cached_property
    def blocks(self) -> list[Block | ResultBlock]:
        return [block for turn in self.messages for block in turn.blocks]

    @cached_property
    def loaded_tools(self) -> list[Tool]:
        return loaded_tools(self.tools, self.blocks, self.tool_choice)

    def as_written(self, names: Iterable[str]) -> JsonObject:
        """Returns those fields as they were before parsing gave them one spelling."""
        return without_nulls(**{name: self._as_written.get(name) for name in names})


class MessageRequest(PromptRequest):
    max_tokens: int
    stream: bool = False
