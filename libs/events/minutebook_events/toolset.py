"""What one entry of `tool_ids` stands for."""

from typing import Literal

from minutebook_events.agenda import OfferedTool
from minutebook_events.base import Value


class Toolset(Value):
    """A built-in tool, a plug-in's function or a client's is a set of one. A server may have many."""

    id: str
    kind: Literal["builtin", "plugin", "client", "mcp", "openapi"]
    name: str
    description: str = ""
    tools: tuple[OfferedTool, ...] = ()
