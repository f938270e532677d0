"""Ollama's API, as the upstream engine uses it."""

from dataclasses import replace

from minutebook_events.base import JsonObject
from minutebook_events.completion_run import CompletionRun
from minutebook_events.options import Options
from minutebook_events.parts import Text
from minutebook_formats.upstream.base import Prompt, UpstreamApi, UpstreamRequest, server_root, url_under
from minutebook_formats.upstream.ollama.answer import OllamaReader
from minutebook_formats.upstream.ollama.context_size import context_size
from minutebook_formats.upstream.ollama.request import RENDER_ONLY, request_body
from minutebook_formats.upstream.target import Target


class OllamaApi(UpstreamApi):
    def request(self, target: Target, prompt: Prompt) -> UpstreamRequest:
        body = request_body(target, prompt)
        return UpstreamRequest("/api/chat" if "messages" in body else "/api/generate", body)

    def prelude(self, target: Target, prompt: Prompt) -> UpstreamRequest | None:
        """Some templates close the last message. Their text is then fetched, and sent back with the output so far."""
        if target.can_continue or prompt.options.raw:
            return None
        unanswered = replace(prompt, so_far=CompletionRun(), streamed=False)
        return UpstreamRequest("/api/chat", request_body(target, unanswered) | RENDER_ONLY)

    def reader(self, target: Target, prompt: Prompt) -> OllamaReader:
        return OllamaReader(target, prompt)

    def is_output(self, chunk: JsonObject) -> bool:
        return True

    def can_continue(self, target: Target, run: CompletionRun, options: Options) -> bool:
        """A grammar starts afresh, and a template may leave out the reasoning that came before the text."""
        constrained = options.output_format or options.tool_choice not in (None, "auto", "none")
        is_text = all(isinstance(part, Text) for part in run.parts)
        needs_chat = target.can_think or "images" in target.reads or (target.takes_tools and options.offered_tools)
        has_a_way = target.can_continue or options.raw or (target.shows_prompts and not needs_chat)
        return bool(has_a_way and run.raw_text and is_text and not constrained)

    def with_more_context(self, target: Target, prompt: Prompt) -> Target | None:
        larger = target.model_copy(update={"least_context": 2 * (size := context_size(target, prompt))})
        return larger if target.context_length and context_size(larger, prompt) > size else None

    def url(self, address: str, path: str) -> str:
        return url_under(server_root(address), path)
