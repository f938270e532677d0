"""Encodes a reply in Anthropic's format."""

from collections.abc import Iterator, Sequence
from hashlib import sha256
from itertools import groupby

from pydantic_core import to_json

from minutebook_events.base import JsonObject
from minutebook_events.chat.events import CompletionEnded
from minutebook_events.errors import Problem
from minutebook_events.json_text import json_object_in
from minutebook_events.outcome import Usage
from minutebook_events.parts import Reasoning, Text, ToolCall
from minutebook_events.progress import PromptRead, ReasoningDelta, TextDelta
from minutebook_gateway.core.outputs import ReplyOutput
from minutebook_gateway.core.turns import Turn
from minutebook_gateway.doors.anthropic.request import MessageRequest
from minutebook_gateway.doors.anthropic.signatures import signature_for
from minutebook_gateway.web.errors import status_of
from minutebook_gateway.web.responder import sse_frame

_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
}
_CUT_SHORT = {
    "length": "max_tokens",
    "context_full": "model_context_window_exceeded",
    "content_filter": "refusal",
    "refusal": "refusal",
    "paused": "pause_turn",
}


def error_body(problem: Problem) -> JsonObject:
    status = status_of(problem)
    kind = _ERROR_TYPES.get(status, "invalid_request_error" if status < 500 else "api_error")
    return {"type": "error", "error": {"type": kind, "message": problem.message}}


class MessageEncoder:
    """Encodes a message.

    Blocks come one at a time and cannot be taken back, so calls go last, once they are known to be whole.
    """

    def __init__(self, request: MessageRequest, turn: Turn) -> None:
        self._stops, self._report_cached = request.stop_sequences, turn.reports_cached_tokens
        id = f"msg_{turn.reply_ids[0].partition('_')[2]}"
        self._head = {"id": id, "type": "message", "role": "assistant", "model": request.model or turn.model}
        self._signature = sha256(id.encode()).hexdigest()  # Clients require one. We never check it.
        self._omits_thinking = bool(request.thinking and request.thinking.display == "omitted")
        self._omitted: list[str] = []
        self._begun = False
        self._open: str | None = None
        self._index = -1

    def whole(self, outcomes: Sequence[CompletionEnded]) -> JsonObject:
        ended = outcomes[0]
        text_parts = (part for part in ended.parts if isinstance(part, Text | Reasoning))
        blocks = [
            self._block("text" if kind is Text else "thinking", "".join(part.text for part in parts))
            for kind, parts in groupby(text_parts, type)
        ]
        calls = _calls(ended)
        return self._head | {"content": blocks + calls, **self._stop(ended, calls), "usage": self._usage(ended.usage)}

    def frames(self, index: int, output: ReplyOutput) -> Iterator[bytes]:
        if not self._begun:
            self._begun = True
            usage = self._usage(output.usage if isinstance(output, PromptRead) else Usage())
            message = {**self._head, "content": (), "stop_reason": None, "stop_sequence": None, "usage": usage}
            yield _event("message_start", message=message)
        if isinstance(output, TextDelta | ReasoningDelta):
            yield from self._stream_text("text" if isinstance(output, TextDelta) else "thinking", output.text)
        elif isinstance(output, CompletionEnded):
            yield from self._end(output)

    def last_frames(self) -> Iterator[bytes]:
        yield _event("message_stop")

    def failure_frames(self, problem: Problem) -> Iterator[bytes]:
        yield from self._close()
        yield sse_frame(error_body(problem), event="error")

    def _stream_text(self, kind: str, text: str) -> Iterator[bytes]:
        if self._open != kind:
            yield from self._start(self._block(kind, "") | ({"signature": ""} if kind == "thinking" else {}))
        if kind == "thinking" and self._omits_thinking:
            self._omitted.append(text)
        else:
            yield self._delta(f"{kind}_delta", **{kind: text})

    def _end(self, ended: CompletionEnded) -> Iterator[bytes]:
        for block in (calls := _calls(ended)):
            if block["type"] == "tool_use":
                yield from self._start(block | {"input": {}})
                yield self._delta("input_json_delta", partial_json=to_json(block["input"]).decode())
            else:
                yield from self._close()
                yield from self._stream_text("text", block["text"])
        yield from self._close()
        yield _event("message_delta", delta=self._stop(ended, calls), usage=self._usage(ended.usage))

    def _start(self, block: JsonObject) -> Iterator[bytes]:
        yield from self._close()
        self._open, self._index = block["type"], self._index + 1
        yield _event("content_block_start", index=self._index, content_block=block)

    def _close(self) -> Iterator[bytes]:
        if self._open == "thinking":
            yield self._delta("signature_delta", signature=self._block("thinking", "".join(self._omitted))["signature"])
            self._omitted = []
        if self._open:
            yield _event("content_block_stop", index=self._index)
        self._open = None

    def _delta(self, type: str, **fields: str) -> bytes:
        return _event("content_block_delta", index=self._index, delta={"type": type, **fields})

    def _block(self, kind: str, text: str) -> JsonObject:
        if kind == "thinking" and self._omits_thinking:
            return {"type": kind, kind: "", "signature": signature_for(text)}
        return {"type": kind, kind: text} | ({"signature": self._signature} if kind == "thinking" else {})

    def _stop(self, ended: CompletionEnded, calls: list[JsonObject]) -> JsonObject:
        if ended.reason in _CUT_SHORT:
            return {"stop_reason": _CUT_SHORT[ended.reason], "stop_sequence": None}
        if any(block["type"] == "tool_use" for block in calls):
            return {"stop_reason": "tool_use", "stop_sequence": None}
        if ended.stop_string in self._stops:
            return {"stop_reason": "stop_sequence", "stop_sequence": ended.stop_string}
        return {"stop_reason": "end_turn", "stop_sequence": None}

    def _usage(self, usage: Usage) -> JsonObject:
        cached = min(usage.cached_tokens, usage.input_tokens) if self._report_cached else 0
        written = min(usage.cache_write_tokens, usage.input_tokens - cached) if self._report_cached else 0
        return {
            "input_tokens": usage.input_tokens - cached - written,
            "output_tokens": usage.output_tokens,
            "cache_read_input_tokens": cached,
            "cache_creation_input_tokens": written,
        }


def _calls(ended: CompletionEnded) -> list[JsonObject]:
    """Returns the blocks for tool calls.

    `input` must be an object. An upstream's call without one is dropped if it was cut off, and otherwise is text.
    """
    blocks: list[JsonObject] = []
    for call in (part for part in ended.parts if isinstance(part, ToolCall)):
        if (arguments := json_object_in(call.arguments)) is not None:
            blocks.append({"type": "tool_use", "id": call.id, "name": call.name, "input": arguments})
        elif ended.reason not in (*_CUT_SHORT, "cancelled"):
            blocks.append({"type": "text", "text": f"{call.name}({call.arguments})"})
    return blocks


def _event(type: str, **fields: object) -> bytes:
    return sse_frame({"type": type, **fields}, event=type)
