"""Turns an upstream's chunks into progress."""

import math
from collections.abc import Iterable
from typing import Any

from minutebook_events.base import JsonObject
from minutebook_events.json_text import repair_surrogates
from minutebook_events.outcome import FinishReason, Logprob, TokenLogprob, Usage
from minutebook_events.progress import Progress, ReasoningDelta, TokensGenerated
from minutebook_formats.effort import starts_in_reasoning
from minutebook_formats.parser.deltas import OutputParser
from minutebook_formats.upstream.annotations import CitationReader
from minutebook_formats.upstream.base import AnswerReader, Prompt
from minutebook_formats.upstream.chat.calls import ToolCallAssembler
from minutebook_formats.upstream.chat.request import arguments_for_template
from minutebook_formats.upstream.failures import connection_failure, from_frame
from minutebook_formats.upstream.surrogates import SurrogateJoiner
from minutebook_formats.upstream.target import Target

_REASONS: dict[str, FinishReason] = {"length": "length", "max_tokens": "length", "content_filter": "content_filter"}
_IMPOSSIBLE = -9999.0


class ChatReader(AnswerReader):
    def __init__(self, target: Target, prompt: Prompt) -> None:
        self._parser, self._calls = _parser(target, prompt), ToolCallAssembler(prompt.options.may_call)
        self._annotations = CitationReader()
        self._content, self._reasoning = SurrogateJoiner(), SurrogateJoiner()

    def feed(self, chunk: JsonObject) -> list[Progress]:
        if chunk.get("error") or chunk.get("object") == "error":
            raise from_frame(chunk)
        self.usage = _usage(chunk.get("usage")) or self.usage
        self.revision = self.revision or chunk.get("system_fingerprint")
        self.model, self.response_id = self.model or chunk.get("model"), self.response_id or chunk.get("id")
        if not chunk.get("choices"):
            return []
        choice = chunk["choices"][0]
        self._note_ending(choice)
        delta = choice.get("delta") or choice.get("message") or {"content": choice.get("text")}
        return self._output(delta, _logprobs(choice.get("logprobs")))

    def finish(self) -> tuple[list[Progress], FinishReason]:
        reason = self.reason or "stop"
        events = self._text(self._reasoning.finish(), self._content.finish(), ())
        events += self._calls.finish(cut=reason != "stop")
        deltas, reason = self._parser.finish(reason)
        return [*events, *deltas], "tool_calls" if reason == "stop" and self._calls else reason

    def _note_ending(self, choice: JsonObject) -> None:
        if not (reason := choice.get("finish_reason")):
            return
        if reason in ("error", "abort"):
            raise connection_failure(f"ended the reply with {reason!r}")
        self.reason = _REASONS.get(reason, "stop")
        matched = choice.get("stop_reason") or choice.get("matched_stop")
        self.stop_string = repair_surrogates(matched) if isinstance(matched, str) else None

    def _output(self, delta: JsonObject, logprobs: tuple[TokenLogprob, ...]) -> list[Progress]:
        reasoning = delta.get("reasoning_content") or delta.get("reasoning") or delta.get("thinking")
        content = delta.get("content") or delta.get("refusal")
        if isinstance(content, list):
            content = "".join(part.get("text") or "" for part in content)
        events = self._text(self._reasoning.feed(reasoning), self._content.feed(content), logprobs)
        for fragment in delta.get("tool_calls") or ():
            events += self._calls.feed(fragment)
        return [*events, *self._annotations.feed(delta.get("annotations"))]

    def _text(self, reasoning: str, content: str, logprobs: tuple[TokenLogprob, ...]) -> list[Progress]:
        events: list[Progress] = [ReasoningDelta(text=reasoning)] if reasoning else []
        if content or logprobs:
            events += [TokensGenerated(text=content, logprobs=logprobs), *self._parser.feed(content)]
        return events


def _parser(target: Target, prompt: Prompt) -> OutputParser:
    family, options = target.format, prompt.options
    in_reasoning = (
        family is not None
        and not options.continue_last
        and starts_in_reasoning(
            family,
            arguments_for_template(target, options),
            has_tools=bool(options.offered_tools),
            default=target.thinking,
        )
    )
    return OutputParser(family, options, in_reasoning=in_reasoning, so_far=prompt.so_far)


def _usage(usage: Any) -> Usage | None:
    if not isinstance(usage, dict) or not (usage.get("prompt_tokens") or usage.get("completion_tokens")):
        return None
    return Usage(
        input_tokens=usage.get("prompt_tokens") or 0,
        output_tokens=usage.get("completion_tokens") or 0,
        cached_tokens=(usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0,
        reasoning_tokens=(usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0,
    )


def _logprobs(given: JsonObject | None) -> tuple[TokenLogprob, ...]:
    if not given:
        return ()
    tokens = given.get("content") or _from_text_completion(given)
    return tuple(
        TokenLogprob(**dict(_logprob(token)), top_logprobs=tuple(map(_logprob, token.get("top_logprobs") or ())))
        for token in tokens
    )


def _from_text_completion(given: JsonObject) -> list[JsonObject]:
    tokens = given.get("tokens") or []
    columns: Iterable[tuple[str, float, JsonObject | None]] = zip(
        tokens, given.get("token_logprobs") or (), given.get("top_logprobs") or [{}] * len(tokens), strict=False
    )
    return [
        {
            "token": token,
            "logprob": logprob,
            "top_logprobs": [{"token": t, "logprob": p} for t, p in (top or {}).items()],
        }
        for token, logprob, top in columns
    ]


def _logprob(token: JsonObject) -> Logprob:
    value = token.get("logprob")
    logprob = value if value is not None and math.isfinite(value) else _IMPOSSIBLE
    return Logprob(token=repair_surrogates(token["token"]), logprob=logprob, bytes=token.get("bytes"))
