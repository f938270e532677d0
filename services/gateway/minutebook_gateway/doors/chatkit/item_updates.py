"""The updates that bring an open item from one state to the next."""

from collections.abc import Iterator

from minutebook_events.base import JsonObject
from minutebook_events.json_values import without_nulls
from minutebook_gateway.doors.chatkit.item import ThreadItem
from minutebook_gateway.doors.chatkit.widgets import widget_updates

_PART = "assistant_message.content_part"


def item_updates(old: ThreadItem, new: ThreadItem) -> Iterator[JsonObject]:
    match new.type:
        case "assistant_message":
            yield from _content_updates(old.fields["content"], new.fields["content"], is_open=new.is_open)
        case "workflow":
            yield from _task_updates(old.fields["workflow"]["tasks"], new.fields["workflow"]["tasks"])
        case "widget":
            yield from widget_updates(old.fields["widget"], new.fields["widget"])
        case "generated_image" if new.is_open and new.fields:
            yield without_nulls(type="generated_image.updated", image=new.fields["image"], progress=new.progress)


def can_be_updated(old: ThreadItem, new: ThreadItem) -> bool:
    """Whether updates can turn `old` into `new`. No update can remove anything, or change a summary."""
    match old.fields, new.fields:
        case {"content": before}, {"content": after}:
            return len(before) <= len(after) and all(map(_has_only_grown, before, after))
        case {"workflow": before}, {"workflow": after}:
            is_alike = not new.is_open or before.get("summary") == after.get("summary")
            return is_alike and len(before["tasks"]) <= len(after["tasks"])
    return not new.is_open or old.fields.get("copy_text") == new.fields.get("copy_text")


def _has_only_grown(old: JsonObject, new: JsonObject) -> bool:
    return all(new[name][: len(old[name])] == old[name] for name in ("text", "annotations"))


def _content_updates(old: list[JsonObject], new: list[JsonObject], *, is_open: bool) -> Iterator[JsonObject]:
    for index, content in enumerate(new):
        at = {"content_index": index}
        had = old[index] if index < len(old) else content | {"text": "", "annotations": []}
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
