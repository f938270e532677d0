"""A reply's output, as numbered events. They depend on what is stored alone, so every replay is the same."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

from minutebook_events.base import JsonObject
from minutebook_events.chat.events import CompletionEnded, CompletionRequested
from minutebook_events.chat.evolve_reply import evolve_reply
from minutebook_events.chat.state import Message
from minutebook_events.chat.step_events import ToolCallEnded, ToolCallRequested
from minutebook_events.completion_run import continues_part, parts_of, piece_of
from minutebook_events.outcome import TokenLogprob
from minutebook_events.parts import Image, OpaqueBlock, Part, Summary, ToolCall, has_valid_arguments
from minutebook_events.progress import (
    Delta,
    OpaqueBlockAdded,
    ReasoningDelta,
    TextDelta,
    TokensGenerated,
    ToolCallDelta,
)
from minutebook_events.tool_progress import PartShown
from minutebook_formats.upstream.responses.items import own_fields
from minutebook_gateway.core.outputs import CallProgress, ReplyOutput
from minutebook_gateway.doors.responses import hosted_events
from minutebook_gateway.doors.responses.hosted_calls import HostedCall, tool_lists
from minutebook_gateway.doors.responses.ids import ItemPlace
from minutebook_gateway.doors.responses.item_events import ItemEvents
from minutebook_gateway.doors.responses.items import is_relayed, logprobs_of, output_item, toolbox_of, wants_summaries
from minutebook_gateway.doors.responses.relayed_events import PiecewiseItem
from minutebook_gateway.doors.responses.response import empty_response

_Step = CompletionRequested | CompletionEnded | ToolCallRequested | ToolCallEnded


@dataclass
class _PendingItem:
    """A part of the reply. One without deltas is the result of the hosted call at `result_of`."""

    part_index: int
    deltas: list[Delta] = field(default_factory=list)
    is_hosted: bool = False
    result_of: int | None = None
    index: int = 0
    sent: int = 0
    checked: int = 0
    shown: JsonObject | None = None
    pieces: PiecewiseItem | None = None

    @property
    def part(self) -> Part:
        return parts_of(self.deltas)[0]

    @property
    def is_ended(self) -> bool:
        """Whether an upstream that speaks this API has ended it. A call waits, since the reply may yet be cut off."""
        return not isinstance(last := self.deltas[-1], ToolCallDelta) and "item" in own_fields(last.opaque)

    def is_whole(self) -> bool:
        """Parses a call only when it has grown since it was last found to be unfinished."""
        checked, self.checked = self.checked, len(self.deltas)
        return checked < len(self.deltas) and has_valid_arguments(self.part)


class EventEncoder:
    """Encodes a response's events.

    Items go out one at a time, though an upstream may interleave its calls, and tools run side by side.
    """

    def __init__(self, chat_id: str, reply: Message) -> None:
        assert reply.reply is not None
        self._chat_id, self._reply, self._tool_mapping = chat_id, _as_requested(reply), toolbox_of(reply)
        self._summarising = reply.reply.completions[0].purpose != "answer"
        self._item_events, self._indexes, self._parts = ItemEvents(), count(), count()
        self._waiting: deque[_PendingItem] = deque()
        self._last: _PendingItem | None = None
        self._calls: dict[int, _PendingItem] = {}
        self._previews: dict[str, list[str]] = defaultdict(list)
        self._logprobs: list[TokenLogprob] = []

    def opening(self) -> Iterator[JsonObject]:
        queued = self._reply.extras["request"]["background"]
        yield self._about("created", "queued" if queued else "in_progress")
        if queued:
            yield self._about("queued", "queued")
        yield self._about("in_progress", "in_progress")
        for _, item in tool_lists(self._chat_id, self._reply):
            yield from self._item_events.whole(next(self._indexes), item)

    def on(self, output: ReplyOutput) -> Iterator[JsonObject]:
        match output:
            case _ if isinstance(output, _Step):
                yield from self._step(output)
            case TokensGenerated() if not self._summarising:
                self._logprobs += output.logprobs
            case _ if isinstance(output, Delta) and not self._summarising:
                self._place(output)
            case CallProgress(step_id=step_id, event=PartShown(part=Image(url=url), preview=tuple())):
                self._previews[step_id].append(url)
        yield from self._advance()

    def closing(self, response: JsonObject) -> Iterator[JsonObject]:
        for item in self._waiting:
            yield from self._catch_up(item, closing=True)
            if item.shown:
                yield from self._done(item, response["output"][item.index])
        # No event is named for a cancel.
        yield self._item_events.event(response["status"].replace("cancelled", "incomplete"), response=response)

    def _step(self, event: _Step) -> Iterator[JsonObject]:
        self._reply = evolve_reply(self._reply, event, 0)
        self._parts, self._last, self._calls = count(len(self._reply.parts)), None, {}
        if isinstance(event, CompletionEnded) and self._summarising:
            self._summarising = False
            for summary in (part for part in event.parts if isinstance(part, Summary)):
                yield from self._item_events.whole(next(self._indexes), self._render(0, summary, "completed"))
        elif isinstance(event, ToolCallEnded) and self._reply.reply and (call := self._reply.reply.call(event.step_id)):
            self._waiting.append(_PendingItem(len(self._reply.parts) - 1, is_hosted=True, result_of=call.part_index))

    def _place(self, delta: Delta) -> None:
        if isinstance(delta, OpaqueBlockAdded) and not is_relayed(OpaqueBlock(opaque=delta.opaque)):
            self._last = None
            next(self._parts)
            return
        if isinstance(delta, ToolCallDelta):
            item = self._calls[delta.index] = self._calls.get(delta.index) or self._new_item(delta)
        else:
            item = self._last if self._last and continues_part(self._last.deltas[-1], delta) else self._new_item(delta)
        item.deltas.append(delta)

    def _new_item(self, first: Delta) -> _PendingItem:
        assert self._reply.reply is not None
        is_hosted = isinstance(part := parts_of([first])[0], ToolCall) and self._reply.reply.handles_tool(part.name)
        self._last = _PendingItem(next(self._parts), is_hosted=is_hosted)
        self._waiting.append(self._last)
        return self._last

    def _advance(self) -> Iterator[JsonObject]:
        while self._waiting:
            item = self._waiting[0]
            yield from self._catch_up(item)
            if item.is_hosted:
                done = self._hosted(item) if item.shown else None
                if not self._has_begun(item) or (done and done.get("status") == "in_progress"):
                    return
            elif not item.is_ended and (len(self._waiting) == 1 or not item.is_whole()):
                return
            else:
                done = self._render(item.part_index, item.part, "completed")
            yield from self._done(item, done) if done else ()
            self._waiting.popleft()

    def _done(self, item: _PendingItem, done: JsonObject) -> Iterator[JsonObject]:
        if item.deltas and isinstance(item.deltas[0], OpaqueBlockAdded):
            return self._item_events.vendors_own(item.index, done)
        return item.pieces.done(done) if item.pieces else self._item_events.done(item.index, done)

    def _catch_up(self, item: _PendingItem, *, closing: bool = False) -> Iterator[JsonObject]:
        if item.deltas and _is_in_pieces(item.deltas[0]):
            yield from self._catch_up_on_pieces(item)
        elif not item.is_hosted:
            yield from self._catch_up_on_deltas(item)
        elif closing or self._has_begun(item):
            yield from self._catch_up_on_hosted(item)

    def _catch_up_on_pieces(self, item: _PendingItem) -> Iterator[JsonObject]:
        if item.pieces is None:
            first = item.deltas[0]
            assert isinstance(first, TextDelta | ReasoningDelta)
            empty = parts_of([first.model_copy(update={"text": "", "opaque": first.opening or first.opaque})])[0]
            item.index, item.shown = next(self._indexes), self._render(item.part_index, empty, "in_progress")
            item.pieces = PiecewiseItem(self._item_events, item.index, item.shown)
            yield item.pieces.added()
        for delta in item.deltas[item.sent :]:
            if isinstance(delta, TextDelta | ReasoningDelta) and delta.opening:
                yield from item.pieces.next_piece(own_fields(delta.opening)["piece"])
            else:
                logprobs = self._unsent_logprobs({"type": "message"})["logprobs"]
                yield from item.pieces.grown(piece_of(delta), logprobs)
        item.sent = len(item.deltas)

    def _catch_up_on_deltas(self, item: _PendingItem) -> Iterator[JsonObject]:
        if isinstance(item.deltas[0], OpaqueBlockAdded):
            item.index = next(self._indexes)
            return
        if item.shown is None:
            empty = item.deltas[0].model_copy(update={"text": "", "arguments": ""})
            item.index = next(self._indexes)
            item.shown = self._render(item.part_index, parts_of([empty])[0], "in_progress")
            yield from self._item_events.added(item.index, item.shown)
        # Other kinds of call are read from their JSON arguments, once those are whole.
        if item.shown["type"] in ("message", "reasoning", "function_call"):
            for delta in item.deltas[item.sent :]:
                if piece := piece_of(delta):
                    yield from self._item_events.grown(
                        item.index, item.shown, piece, **self._unsent_logprobs(item.shown)
                    )
        item.sent = len(item.deltas)

    def _catch_up_on_hosted(self, item: _PendingItem) -> Iterator[JsonObject]:
        if item.shown is None and (shown := self._hosted(item)):
            item.index, item.shown = next(self._indexes), shown
            yield from self._item_events.added(item.index, shown)
        if item.shown and (step := self._step_id(item)):
            previews = list(enumerate(self._previews[step]))[item.sent :]
            item.sent += len(previews)
            yield from self._item_events.numbered(
                item.index, item.shown, (hosted_events.preview_event(*each) for each in previews)
            )

    def _has_begun(self, item: _PendingItem) -> bool:
        if item.result_of is None and self._step_id(item) is None:
            return False
        call = HostedCall.of(self._chat_id, self._reply, item.part_index)
        return call is None or call.is_decided

    def _step_id(self, item: _PendingItem) -> str | None:
        calls = self._reply.reply.calls if self._reply.reply else ()
        return next((call.id for call in calls if call.part_index == item.part_index), None)

    def _hosted(self, item: _PendingItem) -> JsonObject | None:
        """Returns the hosted item, or None for an unknown tool or a result that its call's item holds."""
        call = HostedCall.of(self._chat_id, self._reply, item.part_index if item.result_of is None else item.result_of)
        if call is None or item.result_of is None:
            return call.item if call else None
        return call.second_item[1] if call.second_item else None

    def _unsent_logprobs(self, item: JsonObject) -> JsonObject:
        tokens, self._logprobs = self._logprobs, []
        return {"logprobs": logprobs_of(tokens)} if item["type"] == "message" else {}

    def _render(self, part_index: int, part: Part, status: str) -> JsonObject:
        sources = self._reply.parts[:part_index] if status == "completed" else ()
        place = ItemPlace(self._chat_id, self._reply.id, part_index)
        return output_item(
            place, part, self._tool_mapping, status, (), sources, summarised=wants_summaries(self._reply)
        )

    def _about(self, name: str, status: str) -> JsonObject:
        return self._item_events.event(name, response=empty_response(self._chat_id, self._reply, status))


def _is_in_pieces(first: Delta) -> bool:
    return isinstance(first, TextDelta | ReasoningDelta) and "item" in own_fields(first.opening or first.opaque)


def _as_requested(message: Message) -> Message:
    """Resets a reply to its state when requested, so that a replay begins where the live stream did."""
    assert message.reply is not None
    first = message.reply.completions[0].model_copy(update={"outcome": None})
    reply = message.reply.model_copy(update={"status": "active", "completions": (first,), "calls": ()})
    return message.model_copy(update={"reply": reply, "parts": ()})
