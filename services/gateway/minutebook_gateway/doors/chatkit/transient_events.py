"""Transient events from a tool, which are not kept in any item."""

from collections.abc import Iterator

from minutebook_events.base import JsonObject
from minutebook_events.json_values import without_nulls
from minutebook_events.tool_progress import ToolProgressed
from minutebook_gateway.doors.chatkit.icons import icon


def transient_events(progress: ToolProgressed) -> Iterator[JsonObject]:
    match progress.details:
        case {"notice": {"message": str(message)} as notice}:
            level = notice["level"] if notice.get("level") in ("warning", "danger") else "info"
            yield without_nulls(type="notice", level=level, message=message, title=notice.get("title"))
        case {"effect": {"name": str(name)} as effect}:
            yield {"type": "client_effect", "name": name, "data": effect.get("data") or {}}
        case _ if progress.text:
            yield without_nulls(type="progress_update", text=progress.text, icon=icon(progress.icon))
