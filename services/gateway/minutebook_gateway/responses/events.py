"""A reply's output, as numbered events. They depend on the stored deltas alone, so every replay is the same."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

from minutebook_events.base import JsonObject
from minutebook_events.chat.events import CompletionEnded
from minutebook_events.chat.state import Message
from minutebook_events.outcome import TokenLogprob
from minutebook_events.parts import Part, Summary, can_be_whole
from minutebook_events.progress import Delta, TokensGenerated, ToolCallDelta
from minutebook_events.run import parts_of
from minutebook_gateway.core.watching import Output
from minutebook_gateway.responses.ids import Place
from minutebook_gateway.responses.items import logprobs_of, output_item, toolbox_of
from minutebook_gateway.responses.response import unanswered

# By the type of an item: its own events' name, and the field that they fill.
_STREAMED = {
    "message": ("output_text", "text"),
    "reasoning": ("reasoning_text", "text"),
    "function_call": ("function_call_arguments", "arguments"),
    "custom_tool_call": ("custom_tool_call_input", "input"),
}


@dataclass
class _Item:
    index: int
    deltas: list[Delta] = field(default_factory=list)
    sent: int = 0
    checked: int = 0
    shown: JsonObject | None = None

    @property
    def part(self) -> Part:
        return parts_of(self.deltas)[0]

    def is_whole(self) -> bool:
        """Parses a call only when it has grown since it was last found to be unfinished."""
        checked, self.checked = self.checked, len(self.deltas)
        return checked < len(self.deltas) and can_be_whole(self.part)


class Events:
    """Items go out one at a time, though an upstream may interleave the pieces of its calls."""

    def __init__(self, chat_id: str, reply: Message) -> None:
        assert reply.reply is not None
        self._chat_id, self._reply, self._toolbox = chat_id, reply, toolbox_of(reply)
        self._summarising = reply.reply.completions[0].purpose != "answer"
        self._numbers, self._indexes = count(), count()
        self._waiting: deque[_Item] = deque()
        self._calls: dict[int, _Item] = {}
        self._logprobs: list[TokenLogprob] = []

    def opening(self) -> Iterator[JsonObject]:
        queued = self._reply.extras["request"]["background"]
        yield self._about("created", "queued" if queued else "in_progress")
        if queued:
            yield self._about("queued", "queued")
        yield self._about("in_progress", "in_progress")

    def on(self, output: Output) -> Iterator[JsonObject]:
        if self._summarising:
            if isinstance(output, CompletionEnded):
                self._summarising = False
                yield from (event for part in output.parts if isinstance(part, Summary) for event in self._whole(part))
        elif isinstance(output, TokensGenerated):
            self._logprobs += output.logprobs
        elif isinstance(output, Delta):
            self._place(output)
            yield from self._advance()

    def closing(self, response: JsonObject) -> Iterator[JsonObject]:
        while self._waiting:
            item = self._waiting.popleft()
            yield from self._catch_up(item)
            yield from self._done(item.index, response["output"][item.index])
        # No event is named for a cancel.
        yield self._event(response["status"].replace("cancelled", "incomplete"), response=response)

    def _place(self, delta: Delta) -> None:
        if isinstance(delta, ToolCallDelta):
            item = self._calls[delta.index] = self._calls.get(delta.index) or self._new_item()
        else:
            grows_last = self._waiting and type(self._waiting[-1].deltas[0]) is type(delta)
            item = self._waiting[-1] if grows_last else self._new_item()
        item.deltas.append(delta)

    def _new_item(self) -> _Item:
        self._waiting.append(_Item(next(self._indexes)))
        return self._waiting[-1]

    def _advance(self) -> Iterator[JsonObject]:
        while self._waiting:
            item = self._waiting[0]
            yield from self._catch_up(item)
            if len(self._waiting) == 1 or not item.is_whole():
                return
            yield from self._done(item.index, self._render(item.index, item.part, "completed"))
            self._waiting.popleft()

    def _catch_up(self, item: _Item) -> Iterator[JsonObject]:
        if item.shown is None:
            empty = item.deltas[0].model_copy(update={"text": "", "arguments": ""})
            item.shown = self._render(item.index, parts_of([empty])[0], "in_progress")
            yield from self._added(item.index, item.shown)
        # Other kinds of call are read from their JSON arguments, once those are whole.
        if item.shown["type"] in ("message", "reasoning", "function_call"):
            for delta in item.deltas[item.sent :]:
                if piece := delta.arguments if isinstance(delta, ToolCallDelta) else delta.text:
                    yield self._own(item.index, item.shown, "delta", delta=piece, **self._unsent_logprobs(item.shown))
        item.sent = len(item.deltas)

    def _whole(self, part: Part) -> Iterator[JsonObject]:
        item = self._render(index := next(self._indexes), part, "completed")
        yield from (*self._added(index, item), *self._done(index, item))

    def _added(self, index: int, item: JsonObject) -> Iterator[JsonObject]:
        yield self._event(
            "output_item.added", output_index=index, item=item | {"content": []} if "content" in item else item
        )
        for part in item.get("content", ()):
            yield self._event("content_part.added", **_within(index, item), part=part)

    def _done(self, index: int, item: JsonObject) -> Iterator[JsonObject]:
        if item["type"] in _STREAMED:
            holder, name = item["content"][0] if "content" in item else item, _STREAMED[item["type"]][1]
            if item["type"] == "custom_tool_call":
                yield self._own(index, item, "delta", delta=holder[name])
            beside = {key: holder[key] for key in ("logprobs", "name") if key in holder}
            yield self._own(index, item, "done", **{name: holder[name]}, **beside)
        for part in item.get("content", ()):
            yield self._event("content_part.done", **_within(index, item), part=part)
        yield self._event("output_item.done", output_index=index, item=item)

    def _unsent_logprobs(self, item: JsonObject) -> JsonObject:
        tokens, self._logprobs = self._logprobs, []
        return {"logprobs": logprobs_of(tokens)} if item["type"] == "message" else {}

    def _render(self, index: int, part: Part, status: str) -> JsonObject:
        return output_item(Place(self._chat_id, self._reply.id, index), part, self._toolbox, status)

    def _own(self, index: int, item: JsonObject, step: str, **fields: object) -> JsonObject:
        return self._event(f"{_STREAMED[item['type']][0]}.{step}", **_within(index, item), **fields)

    def _about(self, name: str, status: str) -> JsonObject:
        return self._event(name, response=unanswered(self._chat_id, self._reply, status))

    def _event(self, kind: str, /, **fields: object) -> JsonObject:
        return {"type": f"response.{kind}", "sequence_number": next(self._numbers), **fields}


def _within(index: int, item: JsonObject) -> JsonObject:
    return {"item_id": item["id"], "output_index": index} | ({"content_index": 0} if "content" in item else {})
