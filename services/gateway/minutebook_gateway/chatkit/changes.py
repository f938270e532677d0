"""The events that turn the items which a client has into the items as they now stand."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile

from minutebook_events.base import JsonObject
from minutebook_gateway.chatkit.item import Item, Items, given
from minutebook_gateway.chatkit.widgets import widget_updates

_PART = "assistant_message.content_part"


def changes(thread_id: str, before: Items, after: Items) -> Iterator[JsonObject]:
    """A client can add only at the end. So when an item comes in ahead of others, those go, and come again."""
    kept = (id for id in before if id in after)
    in_place = {id for id, _ in takewhile(lambda pair: pair[0] == pair[1], zip(kept, after, strict=False))}
    yield from ({"type": "thread.item.removed", "item_id": id} for id in before if id not in in_place)
    for id, item in after.items():
        old = before[id] if id in in_place else None
        if old is None or (old.is_open, old.fields) != (item.is_open, item.fields):
            yield from _change(thread_id, old, item)


def _change(thread_id: str, old: Item | None, new: Item) -> Iterator[JsonObject]:
    if old and not old.is_open and not new.is_open and not _has_more_tasks(old, new):
        if new.type != "client_tool_call":  # The client knows its own result.
            yield {"type": "thread.item.replaced", "item": new.on_the_wire(thread_id)}
        return
    if old is None or not old.is_open:
        if (old := _resumed(old, new) or _beginning(new)) is None:
            yield {"type": "thread.item.done", "item": new.on_the_wire(thread_id)}
            return
        yield {"type": "thread.item.added", "item": old.on_the_wire(thread_id)}
    yield from ({"type": "thread.item.updated", "item_id": new.id, "update": each} for each in _updates(old, new))
    if not new.is_open:
        yield {"type": "thread.item.done", "item": new.on_the_wire(thread_id)}


def _has_more_tasks(old: Item, new: Item) -> bool:
    return new.type == "workflow" and len(new.fields["workflow"]["tasks"]) > len(old.fields["workflow"]["tasks"])


def _resumed(old: Item | None, new: Item) -> Item | None:
    return _with_tasks(new, old.fields["workflow"]["tasks"]) if old and new.type == "workflow" else None


def _beginning(item: Item) -> Item | None:
    """What is added first, however much of the item there is by now. None if it needs no opening."""
    match item.type:
        case "assistant_message":
            return replace(item, fields={"content": []})
        case "workflow":
            return _with_tasks(item, [])
        case "generated_image":
            return replace(item, fields={})
    return item if item.is_open else None


def _with_tasks(item: Item, tasks: list[JsonObject]) -> Item:
    workflow = item.fields["workflow"] | {"tasks": tasks}
    if "duration" in workflow.get("summary", ()):
        del workflow["summary"]
    return replace(item, fields={"workflow": workflow})


def _updates(old: Item, new: Item) -> Iterator[JsonObject]:
    match new.type:
        case "assistant_message":
            yield from _content_updates(old.fields["content"], new.fields["content"], is_open=new.is_open)
        case "workflow":
            yield from _task_updates(old.fields["workflow"]["tasks"], new.fields["workflow"]["tasks"])
        case "widget":
            yield from widget_updates(old.fields["widget"], new.fields["widget"])
        case "generated_image" if new.is_open and new.fields:
            yield given(type="generated_image.updated", image=new.fields["image"], progress=new.progress)


def _content_updates(old: list[JsonObject], new: list[JsonObject], *, is_open: bool) -> Iterator[JsonObject]:
    for index, content in enumerate(new):
        had, at = (
            old[index] if index < len(old) else content | {"text": "", "annotations": []},
            {"content_index": index},
        )
        if index >= len(old):
            yield {"type": f"{_PART}.added", **at, "content": had}
        if delta := content["text"][len(had["text"]) :]:
            yield {"type": f"{_PART}.text_delta", **at, "delta": delta}
        for number in range(len(had["annotations"]), len(content["annotations"])):
            added = {"annotation_index": number, "annotation": content["annotations"][number]}
            yield {"type": f"{_PART}.annotation_added", **at, **added}
        if index >= len(old) - 1 and (index < len(new) - 1 or not is_open):
            yield {"type": f"{_PART}.done", **at, "content": content}


def _task_updates(old: list[JsonObject], new: list[JsonObject]) -> Iterator[JsonObject]:
    for index, task in enumerate(new):
        if index >= len(old) or task != old[index]:
            yield {
                "type": f"workflow.task.{'updated' if index < len(old) else 'added'}",
                "task_index": index,
                "task": task,
            }
