"""What the tools here have in common."""

from typing import Any

from minutebook_events.base import JsonObject
from minutebook_events.json_text import repair_surrogates
from minutebook_events.parts import Text
from minutebook_tools.base import ServerTool, Toolkit, ToolOutput


def built_in_toolkit(tool: ServerTool, name: str, *, needs_approval: bool = False) -> Toolkit:
    return Toolkit(tool.name, "builtin", name, tool.description, (tool,), needs_approval)


def string_parameter(name: str, description: str) -> JsonObject:
    """The parameters of a tool that takes one text."""
    return {"type": "object", "properties": {name: {"type": "string", "description": description}}, "required": [name]}


def text_output(text: str, *, is_error: bool = False, **details: Any) -> ToolOutput:
    return ToolOutput((Text(text=repair_surrogates(text)),), is_error, details)
