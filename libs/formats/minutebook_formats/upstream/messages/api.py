"""Anthropic's Messages, as the upstream engine uses it."""

import re

from minutebook_events.base import JsonObject
from minutebook_events.completion_run import CompletionRun
from minutebook_events.options import Options
from minutebook_events.parts import Reasoning, Text
from minutebook_formats.upstream.base import Prompt, UpstreamApi, UpstreamRequest, url_under
from minutebook_formats.upstream.messages.answer import MessagesReader
from minutebook_formats.upstream.messages.hosts import VERTEX_MODELS, message_request, version_for
from minutebook_formats.upstream.messages.models import traits_of
from minutebook_formats.upstream.messages.request import body_and_betas
from minutebook_formats.upstream.target import Target


class MessagesApi(UpstreamApi):
    key_header = "x-api-key"

    def request(self, target: Target, prompt: Prompt) -> UpstreamRequest:
        return message_request(target, version_for(target, prompt.options), *body_and_betas(target, prompt))

    def reader(self, target: Target, prompt: Prompt) -> MessagesReader:
        return MessagesReader(target, prompt)

    def is_output(self, chunk: JsonObject) -> bool:
        return chunk.get("type") != "ping"

    def can_continue(self, target: Target, run: CompletionRun, options: Options) -> bool:
        """Only plain text can be a prefill. The rest of the answer is then written without thinking."""
        if not (target.can_continue and traits_of(target.model).takes_prefill and run.raw_text.strip()):
            return False
        given = options.api_extras.fields if options.api_extras else {}
        needs_thinking = "thinking" in given and "clear_thinking" in str(given.get("context_management"))
        constrained = options.output_format or options.tool_choice not in (None, "auto", "none")
        is_plain = all(isinstance(part, Text | Reasoning) for part in run.parts) and isinstance(run.parts[-1], Text)
        return is_plain and not (constrained or needs_thinking)

    def url(self, address: str, path: str) -> str:
        """Anthropic's own clients are given the address without `/v1`, so both forms are about."""
        base, mark, query = address.partition("?")
        if path.startswith(VERTEX_MODELS):
            base = base.removesuffix("/models").removesuffix("/publishers/anthropic")
        elif path.startswith("/messages") and not re.search(r"/v\d+$", base):
            base += "/v1"
        return url_under(base + mark + query, path)
