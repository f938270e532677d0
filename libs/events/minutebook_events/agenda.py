"""What a reply does besides answering: the tools it is offered, the checks it must pass, the chores that follow."""

from typing import Any, Literal, TypeAlias

from pydantic import Field

from minutebook_events.base import JsonObject, Value

Chore: TypeAlias = Literal["title", "tags", "follow_ups"]
Stage: TypeAlias = Literal["input", "output"]


class OfferedTool(Value):
    """One function. `id` is the entry of `tool_ids` that brought it, and `name` is what the model calls."""

    id: str
    name: str
    description: str = ""
    parameters: JsonObject = Field(default_factory=lambda: {"type": "object", "properties": {}})
    runs_on: Literal["server", "client", "user"] = "server"
    needs_approval: bool = False
    settings: JsonObject = Field(default_factory=dict, description="The caller's choices, such as an image's size.")

    @property
    def function(self) -> JsonObject:
        return {"name": self.name, "description": self.description, "parameters": self.parameters}


class Agenda(Value):
    tools: tuple[OfferedTool, ...] = ()
    max_rounds: int = Field(1, ge=1, description="After this many rounds of calls, the model must answer without.")
    input_guardrails: tuple[str, ...] = ()
    output_guardrails: tuple[str, ...] = ()
    chores: tuple[Chore, ...] = ()

    def tool(self, name: str) -> OfferedTool | None:
        return next((tool for tool in self.tools if tool.name == name), None)

    def guardrails(self, stage: Stage) -> tuple[str, ...]:
        return self.input_guardrails if stage == "input" else self.output_guardrails


class Action(Value):
    """What a user did to a widget. The payload is the client's, and so is not to be trusted."""

    type: str
    payload: Any = None
    widget_id: str | None = None
