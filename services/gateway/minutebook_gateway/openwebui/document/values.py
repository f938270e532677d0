"""Text, times and roles out of free-form JSON, in which any of them may be anything."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, get_args

from minutebook_events.base import JsonObject
from minutebook_events.parts import Image, Part, Role, Text

UNTITLED = "New Chat"
_YEAR_5000 = 95_617_584_000


def title_in(value: Any) -> str | None:
    return value if isinstance(value, str) and value not in ("", UNTITLED) else None


def time_in(value: Any) -> datetime | None:
    """Unix time in seconds, or in thousandths, millionths or billionths of them."""
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < _YEAR_5000 * 10**9:
        return None
    while value >= _YEAR_5000:
        value /= 1000
    return datetime.fromtimestamp(value, UTC)


def seconds(time: datetime) -> int:
    return int(time.timestamp())


def role_of(message: JsonObject) -> Role:
    """Open WebUI has written replies with no role. A tool's message is taken as text, since it answers no call."""
    role: Role = message.get("role") or "assistant"
    return role if role in get_args(Role) and role != "tool" else "user"


def parts_in(content: Any) -> tuple[Part, ...]:
    return tuple(_parts(content)) if isinstance(content, list) else tuple(_parts([content]))


def _parts(pieces: list[Any]) -> Iterator[Part]:
    for piece in pieces:
        match piece:
            case str(text) | {"text": str(text)}:
                yield Text(text=text)
            case {"image_url": str(url) | {"url": str(url)}} if url.startswith(("data:", "http:", "https:")):
                yield Image(url=url)
