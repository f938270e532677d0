"""One item of a thread, as it stands at some moment."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeAlias

from minutebook_events.base import JsonObject
from minutebook_events.json_values import without_nulls


@dataclass
class ThreadItem:
    """An item that `is_open` has been added, and is not yet done. `step_id` is the call that it waits for."""

    id: str
    type: str
    fields: JsonObject
    message_id: str
    created_at: datetime
    is_open: bool = False
    step_id: str | None = None
    progress: float | None = None

    def to_json(self, thread_id: str, **changes: Any) -> JsonObject:
        head = {"id": self.id, "thread_id": thread_id, "created_at": self.created_at.isoformat()}
        return head | without_nulls(type=self.type, **self.fields | changes)


ThreadItems: TypeAlias = dict[str, ThreadItem]
"""In the thread's order, by id."""
