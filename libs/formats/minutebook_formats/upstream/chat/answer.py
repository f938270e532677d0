"""Turns an upstream's chunks into progress."""

import math
from collections.abc import Iterable

from minutebook_events.base import JsonObject
from minutebook_events.json_text import repair_surrogates
from minutebook_events.opaque import Opaque
from minutebook_events.outcome import FinishReason, Logprob, TokenLogprob
from minutebook_events.progress import OpaqueBlockAdded, Progress, ReasoningDelta, TokensGenerated
from minutebook_formats.effort import starts_in_reasoning
from minutebook_formats.parser.deltas import OutputParser
from minutebook_formats.upstream.annotations import CitationReader
from minutebook_formats.upstream.base import AnswerReader, Prompt
from minutebook_formats.upstream.chat.calls import ToolCallAssembler
from minutebook_formats.upstream.chat.endings import finish_reason_of
from minutebook_formats.upstream.chat.message_fields import MessageFields
from minutebook_formats.upstream.chat.reasoning import arguments_for_template
from minutebook_formats.upstream.chat.request import begun_text
from minutebook_formats.upstream.chat.usage import usage_in
from minutebook_formats.upstream.failures import from_frame
from minutebook_formats.upstream.surrogates import SurrogateJoiner
from minutebook_formats.upstream.target import Target

_IMPOSSIBLE = -9999.0


class ChatReader(AnswerReader):
    def __init__(self, target: Target, prompt: Prompt) -> None:
        options, dialect = prompt.options, target.row.chat
        self._provider, self._needs_reasoning_back = target.provider, dialect.needs_reasoning_back
        self._parser, self._annotations = _parser(target, prompt), CitationReader()
        self._calls = ToolCallAssembler(options.may_call, self._opaque, only_one=options.parallel_tool_calls is False)
        self._content, self._reasoning, self._fields = SurrogateJoiner(), SurrogateJoiner(), MessageFields()
        self._prefix, self._held = begun_text(prompt) if dialect.repeats_prefix and not options.raw else "", ""
        self._has_refused = self._has_reasoned = False

    def feed(self, chunk: JsonObject) -> list[Progress]:
        if chunk.get("error") or chunk.get("object") == "error":
            raise from_frame(chunk)
        choice, groq = (chunk.get("choices") or [{}])[0], chunk.get("x_groq") or {}
        if error := choice.get("error") or groq.get("error"):
            raise from_frame({"error": error})
        self.usage = usage_in(chunk.get("usage") or choice.get("usage") or groq.get("usage")) or self.usage
        self.revision = self.revision or chunk.get("system_fingerprint")
        self.model, self.response_id = self.model or chunk.get("model"), self.response_id or chunk.get("id")
        self._note_ending(choice)
        delta = choice.get("delta") or choice.get("message") or {"content": choice.get("text")}
        return self._output(delta, _logprobs(choice.get("logprobs")))

    def finish(self) -> tuple[list[Progress], FinishReason]:
        reason = "refusal" if self._has_refused else self.reason or "stop"
        events = self._text(self._reasoning.finish(), self._content.finish(), ())
        events += self._calls.finish(cut=reason != "stop")
        deltas, reason = self._parser.finish(reason)
        events += deltas
        # Even with no fields, the block has the turn's reasoning put back if a client drops it.
        if (fields := self._fields.whole()) or (self._has_reasoned and self._needs_reasoning_back):
            events.append(OpaqueBlockAdded(opaque=self._opaque(fields)))
        return events, "tool_calls" if reason == "stop" and self._calls else reason

    def _opaque(self, fields: JsonObject) -> tuple[Opaque, ...]:
        return (Opaque(api="chat", provider=self._provider, fields=fields),)

    def _note_ending(self, choice: JsonObject) -> None:
        if not (said := choice.get("finish_reason")):
            return
        reason = finish_reason_of(said)
        self.reason = reason if self.reason in (None, "stop") else self.reason
        matched = choice.get("stop_reason") or choice.get("matched_stop")
        self.stop_string = repair_surrogates(matched) if isinstance(matched, str) else None

    def _output(self, delta: JsonObject, logprobs: tuple[TokenLogprob, ...]) -> list[Progress]:
        reasoning = delta.get("reasoning_content") or delta.get("reasoning") or delta.get("thinking")
        if not (content := delta.get("content")) and (content := delta.get("refusal")):
            self._has_refused = True
        if isinstance(content, list):
            thought, content = _split_content(content)
            reasoning = reasoning or thought
        content = self._content.feed(content)
        events = self._text(self._reasoning.feed(reasoning), self._unrepeated(content), logprobs)
        if len(delta) == 1 and "content" in delta:
            return events
        self._fields.feed(delta)
        for fragment in delta.get("tool_calls") or ():
            events += self._calls.feed(fragment)
        return [*events, *self._annotations.feed(delta.get("annotations"))]

    def _unrepeated(self, content: str) -> str:
        """Without the text that the model was to go on from, if the answer begins with that."""
        if not self._prefix:
            return content
        self._held += content
        if len(self._held) < len(self._prefix) and self._prefix.startswith(self._held):
            return ""
        content, self._prefix = self._held.removeprefix(self._prefix), ""
        return content

    def _text(self, reasoning: str, content: str, logprobs: tuple[TokenLogprob, ...]) -> list[Progress]:
        events: list[Progress] = []
        if reasoning:
            self._has_reasoned = True
            events.append(ReasoningDelta(text=reasoning))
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


def _split_content(pieces: list[JsonObject]) -> tuple[str, str]:
    """Its reasoning and its text. Mistral's `thinking` holds a list of pieces in turn."""
    thoughts = (piece["thinking"] for piece in pieces if piece.get("type") == "thinking")
    reasoning = "".join(each if isinstance(each, str) else _split_content(each)[1] for each in thoughts)
    return reasoning, "".join(piece.get("text") or "" for piece in pieces)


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
