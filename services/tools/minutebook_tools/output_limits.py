"""What a call may show, and in what form."""

import json
from typing import TypeAlias, TypeVar

from minutebook_events.base import Value
from minutebook_events.json_text import parse_json
from minutebook_events.tool_progress import PartShown, ToolProgressed, WidgetTextDelta
from minutebook_tools.base import ToolError

Emitted: TypeAlias = ToolProgressed | PartShown | WidgetTextDelta

_V = TypeVar("_V", bound=Value)
_MOST_SHOWN_MB = 16


class OutputBudget:
    """The limit on how much one call may show."""

    def __init__(self) -> None:
        self._shown = 0
        self.has_ended = False

    def admitted(self, event: Emitted) -> Emitted:
        if self.has_ended:
            raise ToolError("The call has ended.")
        event = storable(event)
        self._shown += len(event.model_dump_json())
        if self._shown > _MOST_SHOWN_MB * 2**20:
            raise ToolError(f"The tool showed more than {_MOST_SHOWN_MB} MiB.")
        return event


def storable(value: _V) -> _V:
    """A copy that its tool can no longer change, with whole characters and nothing but JSON in it."""
    return value.model_validate(parse_json(json.dumps(value.model_dump(), default=str)))
