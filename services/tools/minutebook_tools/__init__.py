"""Runs server tools and guardrails. Plug-ins import what they need from here."""

from minutebook_events.agenda import Action
from minutebook_events.parts import Citation, Mention
from minutebook_tools.base import ToolError
from minutebook_tools.context import Context
from minutebook_tools.decorators import action, guardrail, hook, tool
from minutebook_tools.handles import WidgetHandle, WorkflowHandle

__all__ = [
    "Action",
    "Citation",
    "Context",
    "Mention",
    "ToolError",
    "WidgetHandle",
    "WorkflowHandle",
    "action",
    "guardrail",
    "hook",
    "tool",
]
