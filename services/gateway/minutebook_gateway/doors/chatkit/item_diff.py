"""The events that turn the items which a client has into the items as they now stand."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile

from minutebook_events.base import JsonObject
from minutebook_gateway.doors.chatkit.item import ThreadItem, ThreadItems
from minutebook_gateway.doors.chatkit.item_updates import can_be_updated, item_updates


def diff_items(thread_id: str, before: ThreadItems, after: ThreadItems) -> Iterator[JsonObject]:
    """Yields the events that turn `before` into `after`.

    A client can add only at the end, so when an item is inserted, the items after it are removed and added again.
    """
    kept = (id for id in before if id in after)
    in_place = {id for id, _ in takewhile(lambda pair: pair[0] == pair[1], zip(kept, after, strict=False))}
    yield from ({"type": "thread.item.removed", "item_id": id} for id in before if id not in in_place)
    for id, item in after.items():
        old = before[id] if id in in_place else None
        if old is None or (old.is_open, old.fields) != (item.is_open, item.fields):
            yield from _change(thread_id, old, item)


def _change(thread_id: str, old: ThreadItem | None, new: ThreadItem) -> Iterator[JsonObject]:
    if old and not old.is_open and not new.is_open and not _has_more_tasks(old, new):
        if new.type != "client_tool_call":  # The client knows its own result.
            yield {"type": "thread.item.replaced", "item": new.to_json(thread_id)}
        return
    if (start := _start(old, new)) and start is not old:
        yield {"type": "thread.item.added", "item": start.to_json(thread_id)}
    for update in item_updates(start, new) if start else ():
        yield {"type": "thread.item.updated", "item_id": new.id, "update": update}
    if not new.is_open:
        yield {"type": "thread.item.done", "item": new.to_json(thread_id)}


def _start(old: ThreadItem | None, new: ThreadItem) -> ThreadItem | None:
    """The state from which updates lead to the new one. An item that is added again takes its own place."""
    if old and old.is_open and can_be_updated(old, new):
        return old
    if old and _has_more_tasks(old, new):
        return _with_tasks(new, old.fields["workflow"]["tasks"])
    return new if old else _beginning(new)


def _has_more_tasks(old: ThreadItem, new: ThreadItem) -> bool:
    return new.type == "workflow" and len(new.fields["workflow"]["tasks"]) > len(old.fields["workflow"]["tasks"])


def _beginning(item: ThreadItem) -> ThreadItem | None:
    """Returns the initial form in which an item is added, or None if it needs no `added` event."""
    match item.type:
        case "assistant_message":
            return replace(item, fields={"content": []})
        case "workflow":
            return _with_tasks(item, [])
        case "generated_image":
            return replace(item, fields={})
    return item if item.is_open else None


def _with_tasks(item: ThreadItem, tasks: list[JsonObject]) -> ThreadItem:
    workflow = item.fields["workflow"] | {"tasks": tasks}
    if "duration" in workflow.get("summary", ()):
        del workflow["summary"]
    return replace(item, fields={"workflow": workflow})
