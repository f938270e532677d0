"""Chat Completions, as the upstream engine uses it."""

from collections.abc import Iterable

from minutebook_events.base import JsonObject
from minutebook_events.completion_run import CompletionRun
from minutebook_events.errors import Problem
from minutebook_events.options import Options
from minutebook_events.parts import Citation, Text
from minutebook_formats.upstream.base import Prompt, RefusedField, UpstreamApi, UpstreamRequest, url_under
from minutebook_formats.upstream.chat.answer import ChatReader
from minutebook_formats.upstream.chat.coalesce import coalesce_chunks
from minutebook_formats.upstream.chat.refused_fields import refused_field
from minutebook_formats.upstream.chat.request import begun_text, request_body
from minutebook_formats.upstream.target import Target


class ChatApi(UpstreamApi):
    def request(self, target: Target, prompt: Prompt) -> UpstreamRequest:
        path = "/completions" if prompt.options.raw else "/chat/completions"
        if not prompt.options.raw and begun_text(prompt):
            path = target.row.chat.continues_at or path
        return UpstreamRequest(path, request_body(target, prompt))

    def url(self, address: str, path: str) -> str:
        """A beta stands where the version would."""
        is_beta = path.startswith("/beta/")
        return url_under(address.removesuffix("/v1").removesuffix("/beta") if is_beta else address, path)

    def refused_field(self, target: Target, prompt: Prompt, body: JsonObject, problem: Problem) -> RefusedField | None:
        return refused_field(target, prompt.options, body, problem)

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
        constrained = constrained or bool(target.row.chat.continues_at and options.tools)
        said = [part for part in run.parts if not isinstance(part, Citation)]
        ends_in_text = target.format or all(isinstance(part, Text) for part in said[-1:])
        return bool(target.can_continue and run.raw_text and ends_in_text and not constrained)

    def coalesce(self, chunks: Iterable[JsonObject]) -> Iterable[JsonObject]:
        return coalesce_chunks(chunks)
