"""The `[tools.NAME]`, `[tool_limits]` and `[guardrails.NAME]` tables."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from minutebook_settings.models import Table

TOOL_NAME = r"[A-Za-z0-9_-]{1,64}"


class ToolSettings(Table):
    """Declares a tool that the client runs, or adjusts one that the server has."""

    runs_on: Literal["server", "client"] = "server"
    description: str | None = None
    parameters: dict[str, Any] | None = None
    needs_approval: bool | None = None
    repeatable: bool | None = None
    timeout: float | None = Field(None, gt=0)

    @model_validator(mode="after")
    def _is_consistent(self) -> "ToolSettings":
        if self.runs_on == "server" and (self.description, self.parameters) != (None, None):
            raise ValueError('description and parameters are for a tool with runs_on = "client"')
        if self.runs_on == "client" and (self.needs_approval or self.repeatable or self.timeout):
            raise ValueError("needs_approval, repeatable and timeout are for a tool that the server runs")
        return self


class ToolLimits(Table):
    rounds: int = Field(16, ge=1)
    timeout: float = Field(120, gt=0)
    result_characters: int = Field(32_000, ge=100)
    slots: int = Field(256, ge=1)


def _stages(value: Any) -> Any:
    return [value.lower()] if isinstance(value, str) else value


class GuardrailSettings(Table):
    on: Annotated[tuple[Literal["input", "output"], ...], BeforeValidator(_stages), Field(min_length=1)] = (
        "input",
        "output",
    )
    pattern: str | None = Field(None, min_length=1)
    plugin: str | None = None
    question: str | None = Field(None, min_length=1)
    model: str | None = None
    timeout: float = Field(30, gt=0)

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> "GuardrailSettings":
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


def anchored_plugins(plugins: Any, folder: Path) -> Any:
    """A plug-in beside the config file is found from any working directory. Any other name is a module's."""

    def anchored(name: Any) -> Any:
        if not isinstance(name, str) or not name:
            return name
        path = folder / Path(name).expanduser()
        beside = next((each for each in (path / "__init__.py", Path(f"{path}.py")) if each.is_file()), None)
        return str((beside or path).absolute()) if beside or name.endswith(".py") else name

    return [anchored(name) for name in plugins] if isinstance(plugins, list) else [anchored(plugins)]
