"""A position in a chat's feed: one in its record, and one in each step that was open at that point."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from minutebook_events.base import Event
from minutebook_events.chat.events import ASIDES, CompletionEnded, CompletionRequested
from minutebook_events.chat.step_events import ActionRequested, ToolCallEnded, ToolCallRequested
from minutebook_events.envelope import Envelope
from minutebook_events.errors import Refusal
from minutebook_events.progress import Progress

_MARK = r"\d{1,18}\.\d{1,9}"
_CURSOR = re.compile(rf"{_MARK}(~[A-Za-z0-9_-]{{1,80}}\.{_MARK}){{0,512}}", re.ASCII)


class StreamPosition(NamedTuple):
    """Reading resumes at the message with this sequence, or the next that exists, after its first `seen` events."""

    sequence: int = 0
    seen: int = 0


class FeedItem(NamedTuple):
    """An event of the record, with its `envelope`, or the progress of the completion or call `step_id`."""

    event: Event | Progress
    mark: StreamPosition
    envelope: Envelope | None = None
    step_id: str | None = None


@dataclass
class FeedCursor:
    record: StreamPosition = field(default_factory=StreamPosition)
    steps: dict[str, StreamPosition] = field(default_factory=dict)

    @classmethod
    def parse(cls, text: str) -> "FeedCursor":
        if not _CURSOR.fullmatch(text):
            raise Refusal("invalid_request", "That is not a cursor of ours: send an event's `id` as it came.")
        record, *steps = (place.split(".") for place in text.split("~"))
        return cls(StreamPosition(*map(int, record)), {id: StreamPosition(*map(int, mark)) for id, *mark in steps})

    def __str__(self) -> str:
        places = (f"~{id}.{mark.sequence}.{mark.seen}" for id, mark in self.steps.items())
        return f"{self.record.sequence}.{self.record.seen}{''.join(places)}"

    def advance(self, item: FeedItem) -> None:
        if item.step_id:
            self.steps[item.step_id] = item.mark
            return
        self.record = item.mark
        if step_id := step_opened_by(item.event):
            self.steps[step_id] = StreamPosition()
        elif step_id := step_ended_by(item.event):
            self.steps.pop(step_id, None)


def step_opened_by(event: Event | Progress) -> str | None:
    """Returns the id of the step that this event starts. An aside's progress is left out of a chat's feed."""
    if isinstance(event, CompletionRequested):
        return None if event.purpose in ASIDES else event.completion_id
    return event.step_id if isinstance(event, ToolCallRequested | ActionRequested) else None


def step_ended_by(event: Event | Progress) -> str | None:
    if isinstance(event, CompletionEnded):
        return event.completion_id
    return event.step_id if isinstance(event, ToolCallEnded) else None
