"""What a tool call's progress adds up to."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from minutebook_events.base import JsonObject
from minutebook_events.outcome import Claim
from minutebook_events.parts import Content, Image, Text, Widget
from minutebook_events.tool_progress import PartShown, ShownPart, ToolClaimed, ToolClosed, WidgetTextDelta


class ToolRun:
    def __init__(self, events: Iterable[object] = ()) -> None:
        self.claims: tuple[Claim, ...] = ()
        self.closed: ToolClosed | None = None
        self._shown: dict[str | int, PartShown] = {}
        for event in events:
            self.add(event)

    def add(self, event: object) -> None:
        match event:
            case ToolClaimed():
                self.claims += (Claim(worker=event.worker, at=event.at),)
                self._shown.clear()  # A call that is run again shows everything again.
            case PartShown():
                self._shown[getattr(event.part, "id", None) or len(self._shown)] = event
            case WidgetTextDelta() if (shown := self._shown.get(event.widget_id)) and isinstance(shown.part, Widget):
                grown = shown.part.model_copy(update={"tree": with_text(shown.part.tree, event.node_id, event.text)})
                self._shown[event.widget_id] = shown.model_copy(update={"part": grown})
            case ToolClosed():
                self.closed = event

    @property
    def shown(self) -> list[PartShown]:
        """The last state of each part, in the order in which they first appeared."""
        return list(self._shown.values())

    @property
    def parts(self) -> tuple[ShownPart, ...]:
        """The parts that are kept. An unfinished image is only a preview, and is dropped."""
        return tuple(each.part for each in self.shown if each.done or not isinstance(each.part, Image))


def with_text(tree: Any, node_id: str, text: str) -> Any:
    return with_node(tree, node_id, lambda node: {"value": f"{node.get('value', '')}{text}"})


def with_node(tree: Any, node_id: str, changes: Callable[[JsonObject], JsonObject]) -> Any:
    if isinstance(tree, list):
        return [with_node(node, node_id, changes) for node in tree]
    if not isinstance(tree, dict):
        return tree
    if tree.get("id") == node_id:
        return tree | changes(tree)
    return tree | {"children": with_node(tree["children"], node_id, changes)} if "children" in tree else tree


def truncate_content(content: Iterable[Content], most: int) -> Iterator[Content]:
    room = most
    for part in content:
        if not isinstance(part, Text):
            yield part
        elif room >= 0:
            kept, room = part.text[:room], room - len(part.text)
            yield part if room >= 0 else Text(text=f"{kept}\n[The result was cut off at {most} characters.]")
