"""Titles and roles out of free-form JSON, in which any of them may be anything."""

from datetime import datetime
from typing import Any, get_args

from minutebook_events.base import JsonObject
from minutebook_events.parts import Role

UNTITLED = "New Chat"
_ALSO_THE_ASSISTANT: tuple[str, ...] = ("model", "ai", "bot", "gpt")


def title_in(value: Any) -> str | None:
    return value if isinstance(value, str) and value not in ("", UNTITLED) else None


def seconds(time: datetime) -> int:
    return int(time.timestamp())


def role_of(message: JsonObject) -> Role:
    """Open WebUI has written replies with no role. A tool's message is taken as text, since it answers no call."""
    role: Role = message.get("role") or "assistant"
    if role in _ALSO_THE_ASSISTANT:
        return "assistant"
    return role if role in get_args(Role) and role != "tool" else "user"
