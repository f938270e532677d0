"""A set of tools under one id, and what its tools have in common."""

from dataclasses import dataclass
from typing import Any, Literal

from minutebook_events.base import JsonObject
from minutebook_events.json_text import whole_characters
from minutebook_events.parts import Text
from minutebook_tools.base import Result, Tool


@dataclass(frozen=True)
class Kit:
    id: str
    kind: Literal["builtin", "mcp", "openapi"]
    name: str
    description: str
    tools: tuple[Tool, ...]
    needs_approval: bool = False

    @classmethod
    def of(cls, tool: Tool, name: str, *, needs_approval: bool = False) -> "Kit":
        return cls(tool.name, "builtin", name, tool.description, (tool,), needs_approval)


def one_string(name: str, description: str) -> JsonObject:
    """The parameters of a tool that takes one text."""
    return {"type": "object", "properties": {name: {"type": "string", "description": description}}, "required": [name]}


def said(text: str, *, is_error: bool = False, **details: Any) -> Result:
    return Result((Text(text=whole_characters(text)),), is_error, details)
