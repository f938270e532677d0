"""Turns Ollama's lines into progress."""

from minutebook_events.base import JsonObject
from minutebook_events.outcome import FinishReason, Logprob, TokenLogprob, Usage
from minutebook_events.progress import Progress, ReasoningDelta, TokensGenerated
from minutebook_formats.parser.deltas import OutputParser
from minutebook_formats.upstream.base import AnswerReader, Prompt
from minutebook_formats.upstream.chat.calls import ToolCallAssembler
from minutebook_formats.upstream.failures import connection_failure, from_frame
from minutebook_formats.upstream.ollama.context_size import context_size
from minutebook_formats.upstream.target import Target


class OllamaReader(AnswerReader):
    def __init__(self, target: Target, prompt: Prompt) -> None:
        self._target, self._prompt, self._count = target, prompt, 0
        self._parser = OutputParser(target.format, prompt.options, in_reasoning=False, so_far=prompt.so_far)
        self._calls = ToolCallAssembler(prompt.options.may_call)

    def feed(self, chunk: JsonObject) -> list[Progress]:
        if chunk.get("error"):
            raise from_frame({"error": {"message": chunk["error"], "code": chunk.get("status")}})
        self.model = self.model or chunk.get("remote_model") or chunk.get("model")
        message = chunk.get("message") or {"content": chunk.get("response"), "thinking": chunk.get("thinking")}
        events: list[Progress] = [ReasoningDelta(text=message["thinking"])] if message.get("thinking") else []
        text, logprobs = message.get("content") or "", tuple(map(_token, chunk.get("logprobs") or ()))
        if text or logprobs:
            events += [TokensGenerated(text=text, logprobs=logprobs), *self._parser.feed(text)]
        for call in message.get("tool_calls") or ():
            events += self._call(call)
        if chunk.get("done"):
            self._end(chunk)
        return events

    def finish(self) -> tuple[list[Progress], FinishReason]:
        if self.reason is None:
            raise connection_failure("ended its stream before the reply")
        deltas, reason = self._parser.finish(self.reason)
        events: list[Progress] = [*self._calls.finish(cut=False), *deltas]
        return events, "tool_calls" if reason == "stop" and self._calls else reason

    def _call(self, call: JsonObject) -> list[Progress]:
        """Each call comes whole. Ollama cannot be asked for only one."""
        if self._calls and self._prompt.options.parallel_tool_calls is False:
            return []
        self._count += 1
        function = {"name": call["function"]["name"], "arguments": call["function"].get("arguments") or {}}
        return [*self._calls.feed({"index": self._count, "id": call.get("id"), "function": function})]

    def _end(self, chunk: JsonObject) -> None:
        read, written = chunk.get("prompt_eval_count") or 0, chunk.get("eval_count") or 0
        if read or written:
            cached = min(chunk.get("prompt_eval_cached_count") or 0, read)
            self.usage = Usage(input_tokens=read, output_tokens=written, cached_tokens=cached)
        match chunk.get("done_reason"):
            case "stop":
                self.reason = "stop"
            case "length":
                is_full = read + written >= context_size(self._target, self._prompt)
                self.reason = "context_full" if is_full else "length"
            case other:
                raise connection_failure(f"ended the reply with {other!r}")


def _token(token: JsonObject) -> TokenLogprob:
    return TokenLogprob(**dict(_logprob(token)), top_logprobs=tuple(map(_logprob, token.get("top_logprobs") or ())))


def _logprob(token: JsonObject) -> Logprob:
    return Logprob(token=token["token"], logprob=token["logprob"], bytes=token.get("bytes"))
