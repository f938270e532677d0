"""Chat Completions, as the upstream engine uses it."""

from collections.abc import Iterable

from minutebook_events.base import JsonObject
from minutebook_events.completion_run import CompletionRun
from minutebook_events.options import Options
from minutebook_events.parts import Citation, Text
from minutebook_formats.upstream.base import Prompt, UpstreamApi, UpstreamRequest
from minutebook_formats.upstream.chat.answer import ChatReader
from minutebook_formats.upstream.chat.coalesce import coalesce_chunks
from minutebook_formats.upstream.chat.request import request_body
from minutebook_formats.upstream.target import Target


class ChatApi(UpstreamApi):
    def request(self, target: Target, prompt: Prompt) -> UpstreamRequest:
        body = request_body(target, prompt.messages, prompt.options, prompt.so_far, prompt.streamed)
        return UpstreamRequest("/completions" if prompt.options.raw else "/chat/completions", body)

    def reader(self, target: Target, prompt: Prompt) -> ChatReader:
        return ChatReader(target, prompt)

    def is_output(self, chunk: JsonObject) -> bool:
        """Besides comments, servers keep a stream alive with pings and with empty deltas."""
        match chunk:
            case {"choices": [{"delta": dict(delta)}, *_]}:
                return any(value for name, value in delta.items() if name != "role")
            case {"choices": [dict(choice), *_]}:
                return bool(choice.get("text") or choice.get("message"))
        return False

    def can_continue(self, target: Target, run: CompletionRun, options: Options) -> bool:
        """Only text can be sent back for the model to go on with, and a server starts its grammar afresh."""
        constrained = options.output_format or options.tool_choice not in (None, "auto", "none")
        said = [part for part in run.parts if not isinstance(part, Citation)]
        ends_in_text = target.format or all(isinstance(part, Text) for part in said[-1:])
        return bool(target.can_continue and run.raw_text and ends_in_text and not constrained)

    def coalesce(self, chunks: Iterable[JsonObject]) -> Iterable[JsonObject]:
        return coalesce_chunks(chunks)
