"""Turns a response's events, or a whole response, into progress. Each output item becomes one part."""

from dataclasses import dataclass, field
from itertools import count
from typing import Any

from minutebook_events.base import JsonObject
from minutebook_events.json_text import repair_surrogates
from minutebook_events.opaque import Opaque
from minutebook_events.outcome import FinishReason, TokenLogprob
from minutebook_events.progress import (
    OpaqueBlockAdded,
    Progress,
    ReasoningDelta,
    TextDelta,
    TokensGenerated,
    ToolCallDelta,
)
from minutebook_formats.upstream.annotations import CitationReader
from minutebook_formats.upstream.base import AnswerReader, Prompt
from minutebook_formats.upstream.failures import connection_failure
from minutebook_formats.upstream.responses import items
from minutebook_formats.upstream.responses.endings import failure_of, own_fields_of, reason_of, usage_of
from minutebook_formats.upstream.surrogates import SurrogateJoiner
from minutebook_formats.upstream.target import Target

# By an event's name: the item's field, the type of the piece in it, and the event's field that numbers the piece.
_TEXT_DELTAS = {
    "response.output_text.delta": ("content", "output_text", "content_index"),
    "response.refusal.delta": ("content", "refusal", "content_index"),
    "response.reasoning_text.delta": ("content", "reasoning_text", "content_index"),
    "response.reasoning.delta": ("content", "reasoning_text", "content_index"),
    "response.reasoning_summary_text.delta": ("summary", "summary_text", "summary_index"),
}
_MESSAGE = {"type": "message", "role": "assistant", "content": []}
_ENDINGS = ("response.completed", "response.incomplete", "response.failed")


@dataclass
class _OpenItem:
    begun: JsonObject
    said: list[str] = field(default_factory=list)
    characters: SurrogateJoiner = field(default_factory=SurrogateJoiner)
    piece: tuple[str, Any] | None = None
    call_index: int | None = None


class ResponsesReader(AnswerReader):
    def __init__(self, target: Target, prompt: Prompt) -> None:
        self._target, self._options = target, prompt.options
        self._functions = {tool.get("name") for tool in prompt.options.tools}
        self._open: dict[Any, _OpenItem] = {}
        self._done: set[Any] = set()
        self._call_indexes, self._has_calls, self._has_refused = count(), False, False
        self._citations, self._characters = CitationReader(), 0
        self._last_reasoning: str | None = None

    def feed(self, chunk: JsonObject) -> list[Progress]:
        kind = chunk.get("type")
        if kind in _TEXT_DELTAS:
            return self._text(chunk, *_TEXT_DELTAS[kind])
        match kind:
            case "response.function_call_arguments.delta":
                return self._arguments(self._open[_key(chunk)], chunk["delta"])
            case "response.output_item.added":
                return self._begin(_key(chunk), _repaired(chunk["item"]))
            case "response.output_item.done":
                return self._end(_key(chunk), _repaired(chunk["item"]))
            case "response.created":
                self._identify(chunk["response"])
            case _ if kind in _ENDINGS:
                return self._conclude({"status": str(kind).removeprefix("response.")} | chunk["response"])
            case _ if "output" in chunk and kind is None:
                return self._conclude(chunk)
            case _ if kind == "error" or chunk.get("error"):
                raise failure_of(chunk.get("error") or chunk)
        return []

    def finish(self) -> tuple[list[Progress], FinishReason]:
        if self.reason is None:
            raise connection_failure("ended its stream before the reply")
        return [], self.reason

    def _identify(self, response: JsonObject) -> None:
        self.model, self.response_id = response.get("model") or self.model, response.get("id") or self.response_id

    def _conclude(self, response: JsonObject) -> list[Progress]:
        self._identify(response)
        self.usage = usage_of(response.get("usage"))
        reason = reason_of(response)
        events: list[Progress] = []
        for index, item in enumerate(response.get("output") or ()):
            if index >= len(self._done):
                known = index if index in self._open else item.get("id", index)
                events += self._end(known, _repaired(item))
        if reason == "stop":
            reason = "refusal" if self._has_refused else "tool_calls" if self._has_calls else "stop"
        self.reason, self.opaque = reason, self._opaque(_repaired(own_fields_of(response, self._target)))
        return events

    def _begin(self, key: Any, item: JsonObject) -> list[Progress]:
        self._open[key] = opened = _OpenItem(item)
        if item["type"] != "function_call" or not (item.get("name") and item.get("call_id")):
            return []
        return self._begin_call(opened, item)

    def _text(self, event: JsonObject, field: str, piece_type: str, number: str) -> list[Progress]:
        is_message = piece_type in ("output_text", "refusal")
        if (opened := self._open.get(_key(event))) is None:
            opened = self._open[_key(event)] = _OpenItem(_MESSAGE if is_message else {"type": "reasoning"})
        if opened.piece and opened.piece[0] != field:
            return []  # Of reasoning that has a summary too, the other is kept whole with the item.
        events: list[Progress] = []
        if opened.piece != (piece := (field, event.get(number))):
            gap, opened.piece = items.separator_of(opened.begun) if opened.piece else "", piece
            opening = self._opaque({"item": opened.begun, "piece": piece_type})
            events += _said(is_message, gap, opening=opening)
            opened.said.append(gap)
        opened.said.append(text := opened.characters.feed(event["delta"]))
        self._has_refused |= piece_type == "refusal"
        return events + _said(is_message, text, _logprobs(event))

    def _arguments(self, opened: _OpenItem, piece: str) -> list[Progress]:
        if opened.call_index is None:
            return []
        opened.said.append(arguments := opened.characters.feed(piece))
        return [ToolCallDelta(index=opened.call_index, arguments=arguments)]

    def _end(self, key: Any, item: JsonObject) -> list[Progress]:
        opened = self._open.pop(key, None) or _OpenItem(item)
        self._done.add(key)
        if item["type"] in ("message", "reasoning"):
            return self._end_text(opened, item)
        if item["type"] in items.CALL_KINDS and not items.runs_at_the_vendor(item):
            return self._end_call(opened, item)
        return [OpaqueBlockAdded(opaque=self._opaque({"item": item}))]

    def _end_text(self, opened: _OpenItem, item: JsonObject) -> list[Progress]:
        text, fields = items.split_text(item, opened.piece[0] if opened.piece else None)
        said = "".join(opened.said)
        rest = text[len(said) :] if text.startswith(said) else ""
        if item["type"] == "reasoning":
            self._last_reasoning = item.get("id")
            return [ReasoningDelta(text=rest, opaque=self._opaque(fields))]
        pieces = item.get("content") or ()
        self._has_refused |= any(piece.get("type") == "refusal" for piece in pieces)
        logprobs = () if said else tuple(token for piece in pieces for token in _logprobs(piece))
        events = _said(True, rest, logprobs, opaque=self._opaque(fields | self._after()))
        for piece in pieces:
            events += self._citations.feed([_moved(each, self._characters) for each in piece.get("annotations") or ()])
            self._characters += len(piece.get(items.text_key(piece)) or "")
        return events

    def _begin_call(self, opened: _OpenItem, item: JsonObject) -> list[Progress]:
        kind = items.CALL_KINDS[item["type"]]
        name = item.get("name") or kind
        if (qualified := items.qualified_name(kind, name, item.get("namespace"))) in self._functions:
            name = qualified
        if not self._options.may_call(name):
            return []
        opened.call_index, self._has_calls = next(self._call_indexes), True
        return [ToolCallDelta(index=opened.call_index, id=item["call_id"], name=name)]

    def _end_call(self, opened: _OpenItem, item: JsonObject) -> list[Progress]:
        begun = self._begin_call(opened, item) if opened.call_index is None else []
        if opened.call_index is None:
            return []
        said = "".join(opened.said)
        whole = items.arguments_of(item) or ("" if item.get("status") == "incomplete" else "{}")
        last = {
            "arguments": whole[len(said) :] if whole.startswith(said) else "",
            "opaque": self._opaque({"item": items.without_arguments(item)} | self._after()),
        }
        return [(begun[0] if begun else ToolCallDelta(index=opened.call_index)).model_copy(update=last)]

    def _after(self) -> JsonObject:
        """OpenAI refuses an item's id unless the reasoning that led to the item is sent too."""
        return {"after": {"id": self._last_reasoning}} if self._last_reasoning else {}

    def _opaque(self, fields: JsonObject) -> tuple[Opaque, ...]:
        return items.opaque_of(fields, self._target.provider)


def _key(event: JsonObject) -> Any:
    """Some servers name an item only by its id."""
    index = event.get("output_index")
    return index if index is not None else event.get("item_id") or (event.get("item") or {}).get("id")


def _said(is_message: bool, text: str, logprobs: tuple[TokenLogprob, ...] = (), **carried: Any) -> list[Progress]:
    if not is_message:
        return [ReasoningDelta(text=text, **carried)]
    tokens = [TokensGenerated(text=text, logprobs=logprobs)] if text or logprobs else []
    return [*tokens, TextDelta(text=text, **carried)]


def _logprobs(holder: JsonObject) -> tuple[TokenLogprob, ...]:
    return tuple(TokenLogprob.model_validate(_repaired(token)) for token in holder.get("logprobs") or ())


def _moved(annotation: JsonObject, characters: int) -> JsonObject:
    """An annotation counts from its own piece, and a citation from the start of the completion's text."""
    places = (name for name in ("start_index", "end_index", "index") if isinstance(annotation.get(name), int))
    return annotation | {name: annotation[name] + characters for name in places}


def _repaired(value: Any) -> Any:
    if isinstance(value, dict):
        return {repair_surrogates(name): _repaired(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(_repaired, value))
    return repair_surrogates(value) if isinstance(value, str) else value
