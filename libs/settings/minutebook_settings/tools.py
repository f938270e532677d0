"""The `[tools.NAME]`, `[tool_limits]` and `[guardrails.NAME]` tables."""

import re
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import AfterValidator, Field, model_validator

from minutebook_settings.fields import ANY_CASE, ONE_OR_MORE, Table

TOOL_NAME = r"[A-Za-z0-9_-]{1,64}"

Stage: TypeAlias = Annotated[Literal["input", "output"], ANY_CASE]


class ToolSettings(Table):
    """Declares a tool that the client runs, or adjusts one that the server has."""

    runs_on: Annotated[Literal["server", "client"], ANY_CASE] = "server"
    description: str | None = None
    parameters: dict[str, Any] | None = None
    needs_approval: bool | None = None
    repeatable: bool | None = None
    timeout: float | None = Field(None, gt=0)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.runs_on == "server" and (self.description, self.parameters) != (None, None):
            raise ValueError('description and parameters are for a tool with runs_on = "client"')
        if self.runs_on == "client" and (self.needs_approval or self.repeatable or self.timeout):
            raise ValueError("needs_approval, repeatable and timeout are for a tool that the server runs")
        return self


class ToolLimits(Table):
    rounds: int = Field(16, ge=1)
    timeout: float = Field(120, gt=0)
    load_timeout: float = Field(60, gt=0)
    result_characters: int = Field(32_000, ge=100)
    slots: int = Field(256, ge=1)


class GuardrailSettings(Table):
    on: Annotated[tuple[Stage, ...], ONE_OR_MORE] = Field(("input", "output"), min_length=1)
    pattern: str | None = Field(None, min_length=1)
    plugin: str | None = None
    question: str | None = Field(None, min_length=1)
    model: str | None = None
    timeout: float = Field(30, gt=0)

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if sum(kind is not None for kind in (self.pattern, self.plugin, self.question)) != 1:
            raise ValueError("needs exactly one of pattern, plugin and question")
        if self.model and not self.question:
            raise ValueError("model is for a guardrail with a question")
        return self


def _with_callable_names(tools: dict[str, ToolSettings]) -> dict[str, ToolSettings]:
    for name, tool in tools.items():
        if tool.runs_on == "client" and not re.fullmatch(TOOL_NAME, name):
            raise ValueError(f"the name {name!r} must be up to 64 letters, digits, _ and -")
    return tools


Tools: TypeAlias = Annotated[dict[str, ToolSettings], AfterValidator(_with_callable_names)]
Guardrails: TypeAlias = dict[str, GuardrailSettings]
