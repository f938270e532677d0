"""What the tools here have in common."""

from typing import Any

from minutebook_events.base import JsonObject
from minutebook_events.json_text import whole_characters
from minutebook_events.parts import Text
from minutebook_tools.base import Kit, Result, Tool


def built_in(tool: Tool, name: str, *, needs_approval: bool = False) -> Kit:
    return Kit(tool.name, "builtin", name, tool.description, (tool,), needs_approval)


def one_string(name: str, description: str) -> JsonObject:
    """The parameters of a tool that takes one text."""
    return {"type": "object", "properties": {name: {"type": "string", "description": description}}, "required": [name]}


def said(text: str, *, is_error: bool = False, **details: Any) -> Result:
    return Result((Text(text=whole_characters(text)),), is_error, details)
