"""Turns the events of a Messages stream, or a whole message, into progress."""

import json
from dataclasses import dataclass, field
from itertools import takewhile
from operator import eq
from typing import Any

from minutebook_events.base import JsonObject
from minutebook_events.errors import Refusal
from minutebook_events.json_text import json_object_in, repair_surrogates
from minutebook_events.opaque import Opaque
from minutebook_events.outcome import FinishReason
from minutebook_events.parts import text_of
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
from minutebook_formats.upstream.failures import connection_failure, from_response
from minutebook_formats.upstream.messages.marks import API, OPENS
from minutebook_formats.upstream.messages.usage import usage_of
from minutebook_formats.upstream.surrogates import SurrogateJoiner
from minutebook_formats.upstream.target import Target

_REASONS: dict[str, FinishReason] = {
    **dict.fromkeys(("end_turn", "stop_sequence"), "stop"),
    **dict.fromkeys(("pause_turn", "server_timeout", "compaction"), "paused"),
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "refusal": "refusal",
    "model_context_window_exceeded": "context_full",
}
_STATUSES = {
    "invalid_request_error": 400,
    "validationException": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "throttlingException": 429,
    "overloaded_error": 529,
}
"""An error in mid-stream has only a type. Bedrock has names of its own."""
_MODELLED = {"text": ("text",), "thinking": ("thinking",), "tool_use": ("id", "name", "input")}


@dataclass
class _OpenBlock:
    kind: str
    rest: JsonObject
    """The fields that no part models."""
    start: int
    input: Any = None
    pieces: list[str] = field(default_factory=list)
    characters: SurrogateJoiner = field(default_factory=SurrogateJoiner)
    call: int | None = None


class MessagesReader(AnswerReader):
    def __init__(self, target: Target, prompt: Prompt) -> None:
        self._provider, self._may_call = target.provider, prompt.options.may_call
        self._message: JsonObject = {"usage": {}}
        self._block: _OpenBlock | None = None
        self._citations, self._calls = CitationReader(), 0
        self._length = len(prompt.so_far.raw_text)
        self._is_text_open = False
        begun = (text_of(prompt.messages[-1].parts) if prompt.options.continue_last else "") + prompt.so_far.raw_text
        self._space_given = begun[len(begun.rstrip()) :]  # The model was not shown it, and will write it again.

    def feed(self, chunk: JsonObject) -> list[Progress]:
        match chunk.get("type"):
            case "content_block_delta":
                return self._delta(chunk["delta"])
            case "content_block_start":
                return [*self._stop(), *self._start(chunk["content_block"])]
            case "content_block_stop":
                return self._stop()
            case "message_start":
                self._note(chunk["message"])
            case "message_delta":
                self._note({name: value for name, value in chunk.items() if name != "delta"} | chunk["delta"])
            case "message":
                events = [event for block in chunk["content"] for event in (*self._start(block), *self._stop())]
                self._note(chunk)
                if self.reason is None:
                    raise connection_failure("did not say why its answer ended")
                return events
            case _ if error := chunk.get("error"):
                status = _STATUSES.get(str(error.get("type")), 500) if isinstance(error, dict) else 500
                raise from_response(status, {}, json.dumps(chunk).encode())
        return []

    def finish(self) -> tuple[list[Progress], FinishReason]:
        if self.reason is None:
            raise connection_failure("ended its stream before the reply")
        if self.reason in ("stop", "tool_calls"):
            return self._stop(), "tool_calls" if self._calls else "stop"
        return self._stop(), self.reason

    def _note(self, said: JsonObject) -> None:
        self._message["usage"] |= _given(said.get("usage") or {})
        self._message |= _given(said, "type", "role", "content", "usage")
        self.usage, self.opaque = usage_of(self._message["usage"]), self._opaque(self._message)
        self.model, self.response_id = self._message.get("model"), self._message.get("id")
        if reason := said.get("stop_reason"):
            if reason not in _REASONS:
                raise Refusal("upstream_error", f"The model's server ended the reply with {str(reason)[:100]!r}.")
            self.reason, matched = _REASONS[reason], said.get("stop_sequence")
            self.stop_string = repair_surrogates(matched) if isinstance(matched, str) else None

    def _start(self, given: JsonObject) -> list[Progress]:
        kind = given["type"]
        rest = _given(given, "type", *_MODELLED[kind]) if kind in _MODELLED else dict(given)
        block = self._block = _OpenBlock(kind, rest, self._length, given.get("input"))
        events: list[Progress] = []
        if kind == "text" and self._is_text_open:
            events.append(TextDelta(text="", opaque=self._opaque({})))
        self._is_text_open = False
        if kind in ("text", "thinking"):
            if opening := _given(rest, "citations", "signature"):
                delta = TextDelta if kind == "text" else ReasoningDelta
                events.append(delta(text="", opaque=self._opaque({OPENS: opening})))
            events += self._say(block, block.characters.feed(given.get(kind)))
        elif kind == "tool_use" and self._may_call(given["name"]):
            block.call, self._calls = self._calls, self._calls + 1
            id, name = repair_surrogates(given["id"]), repair_surrogates(given["name"])
            events.append(ToolCallDelta(index=block.call, id=id, name=name, opaque=self._opaque(rest) if rest else ()))
        return events

    def _delta(self, delta: JsonObject) -> list[Progress]:
        if (block := self._block) is None:
            raise ValueError("a delta outside any block")
        match delta["type"]:
            case "text_delta" | "thinking_delta" if block.kind in ("text", "thinking"):
                return self._say(block, block.characters.feed(delta[block.kind]))
            case "input_json_delta":
                if piece := block.characters.feed(delta["partial_json"]):
                    block.pieces.append(piece)
                    return [] if block.call is None else [ToolCallDelta(index=block.call, arguments=piece)]
            case "citations_delta":
                block.rest.setdefault("citations", []).append(delta["citation"])
            case _:
                for name, value in _given(delta, "type").items():
                    before = block.rest.get(name)
                    block.rest[name] = before + value if isinstance(before, str) and isinstance(value, str) else value
        return []

    def _say(self, block: _OpenBlock, text: str) -> list[Progress]:
        if block.kind == "thinking":
            return [ReasoningDelta(text=text)] if text else []
        if self._space_given and text:
            repeated = sum(takewhile(bool, map(eq, self._space_given, text)))
            self._space_given = self._space_given[repeated:] if repeated == len(text) else ""
            text = text[repeated:]
        if not text:
            return []
        self._length, self._is_text_open = self._length + len(text), True
        return [TokensGenerated(text=text), TextDelta(text=text)]

    def _stop(self) -> list[Progress]:
        block, self._block = self._block, None
        match block:
            case None:
                return []
            case _OpenBlock(kind="text"):
                return self._stop_text(block)
            case _OpenBlock(kind="thinking"):
                said = self._say(block, block.characters.finish())
                # One that was cut off has no signature, and cannot be sent back.
                return [*said, ReasoningDelta(text="", opaque=self._opaque(block.rest))] if block.rest else said
            case _OpenBlock(kind="redacted_thinking"):
                return [ReasoningDelta(text="", opaque=self._opaque(block.rest))]
            case _OpenBlock(kind="tool_use"):
                if block.call is None or block.pieces:
                    return []
                arguments = repair_surrogates(json.dumps(block.input or {}, ensure_ascii=False))
                return [ToolCallDelta(index=block.call, arguments=arguments)]
        streamed = {"input": json_object_in("".join(block.pieces)) or {}} if block.pieces else {}
        return [OpaqueBlockAdded(opaque=self._opaque(block.rest | streamed))]

    def _stop_text(self, block: _OpenBlock) -> list[Progress]:
        events = self._say(block, block.characters.finish())
        if not (rest := {name: value for name, value in block.rest.items() if value != []}):
            return events
        self._is_text_open = False
        span = {"type": "url_citation", "start_index": block.start, "end_index": self._length}
        cited = self._citations.feed([each | span for each in rest.get("citations", ())])
        return [*events, TextDelta(text="", opaque=self._opaque(rest)), *cited]

    def _opaque(self, fields: JsonObject) -> tuple[Opaque, ...]:
        storable = json.loads(repair_surrogates(json.dumps(fields, ensure_ascii=False)))
        return (Opaque(api=API, provider=self._provider, fields=storable),)


def _given(fields: JsonObject, *besides: str) -> JsonObject:
    return {name: value for name, value in fields.items() if value is not None and name not in besides}
