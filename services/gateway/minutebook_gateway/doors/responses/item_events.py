"""The events that open, fill and close an item, each with the next number."""

from collections.abc import Iterable, Iterator
from itertools import count

from minutebook_events.base import JsonObject
from minutebook_gateway.doors.responses import hosted_events

# By the type of an item: its own events' name, and the field that they fill.
_STREAMED = {
    "message": ("output_text", "text"),
    "reasoning": ("reasoning_text", "text"),
    "function_call": ("function_call_arguments", "arguments"),
    "custom_tool_call": ("custom_tool_call_input", "input"),
}


class ItemEvents:
    def __init__(self) -> None:
        self._numbers = count()

    def whole(self, index: int, item: JsonObject) -> Iterator[JsonObject]:
        yield from self.added(index, item)
        yield from self.done(index, item)

    def vendors_own(self, index: int, item: JsonObject) -> Iterator[JsonObject]:
        """Nothing is assumed of its fields, but for the tools whose events are known."""
        yield self.event("output_item.added", output_index=index, item=hosted_events.as_begun(item))
        yield from self.numbered(
            index, item, (*hosted_events.opening_events(item), *hosted_events.closing_events(item))
        )
        yield self.event("output_item.done", output_index=index, item=item)

    def added(self, index: int, item: JsonObject) -> Iterator[JsonObject]:
        begun = item | {"content": []} if "content" in item else hosted_events.as_begun(item)
        emptied: JsonObject = {"summary": []} if "summary" in item else {}
        yield self.event("output_item.added", output_index=index, item=begun | emptied)
        for part in item.get("content", ()):
            yield self.event("content_part.added", **_within(index, item), part=part)
        for part in item.get("summary", ()):
            yield self._of_summary(index, item, "part.added", part=part)
        yield from self.numbered(index, item, hosted_events.opening_events(item))

    def grown(self, index: int, item: JsonObject, piece: str, **fields: object) -> Iterator[JsonObject]:
        yield self._own(index, item, "delta", delta=piece, **fields)
        if item.get("summary"):
            yield self._of_summary(index, item, "text.delta", delta=piece)

    def done(self, index: int, item: JsonObject) -> Iterator[JsonObject]:
        yield from self.numbered(index, item, hosted_events.closing_events(item))
        if item["type"] in _STREAMED:
            holder, name = item["content"][0] if "content" in item else item, _STREAMED[item["type"]][1]
            if item["type"] == "custom_tool_call":
                yield self._own(index, item, "delta", delta=holder[name])
            for number, note in enumerate(holder.get("annotations", ())):
                yield self._own(index, item, "annotation.added", annotation_index=number, annotation=note)
            beside = {key: holder[key] for key in ("logprobs", "name") if key in holder}
            yield self._own(index, item, "done", **{name: holder[name]}, **beside)
        for part in item.get("content", ()):
            yield self.event("content_part.done", **_within(index, item), part=part)
        for part in item.get("summary", ()):
            yield self._of_summary(index, item, "text.done", text=part["text"])
            yield self._of_summary(index, item, "part.done", part=part)
        yield self.event("output_item.done", output_index=index, item=item)

    def numbered(
        self, index: int, item: JsonObject, events: Iterable[hosted_events.Unnumbered]
    ) -> Iterator[JsonObject]:
        return (self.event(kind, **_within(index, item), **fields) for kind, fields in events)

    def event(self, kind: str, /, **fields: object) -> JsonObject:
        return {"type": f"response.{kind}", "sequence_number": next(self._numbers), **fields}

    def _own(self, index: int, item: JsonObject, step: str, **fields: object) -> JsonObject:
        return self.event(f"{_STREAMED[item['type']][0]}.{step}", **_within(index, item), **fields)

    def _of_summary(self, index: int, item: JsonObject, step: str, **fields: object) -> JsonObject:
        place = {"item_id": item["id"], "output_index": index, "summary_index": 0}
        return self.event(f"reasoning_summary_{step}", **place, **fields)


def _within(index: int, item: JsonObject) -> JsonObject:
    return {"item_id": item["id"], "output_index": index} | ({"content_index": 0} if "content" in item else {})
