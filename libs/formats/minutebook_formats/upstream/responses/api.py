"""Responses, as the upstream engine uses it."""

import re
from collections.abc import Iterator

from minutebook_events.base import JsonObject
from minutebook_events.errors import Problem, Refusal
from minutebook_formats.upstream.base import Prompt, RefusedField, UpstreamApi, UpstreamRequest
from minutebook_formats.upstream.responses.answer import ResponsesReader
from minutebook_formats.upstream.responses.request import EARLIER_REASONING, ENCRYPTED_REASONING, request_body
from minutebook_formats.upstream.target import Target

_NOT_OUTPUT = ("keepalive", "ping", "response.created", "response.queued", "response.in_progress")
_NOT_TAKEN = re.compile(
    r"unsupported|not supported|unknown parameter|must be verified|encrypted content", re.IGNORECASE
)


class ResponsesApi(UpstreamApi):
    def request(self, target: Target, prompt: Prompt) -> UpstreamRequest:
        try:
            return UpstreamRequest("/responses", request_body(target, prompt.messages, prompt.options, prompt.streamed))
        except (AttributeError, LookupError, TypeError, ValueError):  # No door checks what it only passes on.
            raise Refusal("invalid_request", "A tool or an item is not in the shape of the Responses API.") from None

    def reader(self, target: Target, prompt: Prompt) -> ResponsesReader:
        return ResponsesReader(target, prompt)

    def is_output(self, chunk: JsonObject) -> bool:
        return bool(chunk) and chunk.get("type") not in _NOT_OUTPUT

    def refused_field(self, target: Target, prompt: Prompt, body: JsonObject, problem: Problem) -> RefusedField | None:
        """An Azure deployment may have any name, so only its refusal tells what its model takes."""
        if problem.code != "invalid_request" or not _NOT_TAKEN.search(problem.message):
            return None
        fields = _dispensable(prompt, body, problem)
        return next((field for field in fields if field.name not in target.refused), None)


def _dispensable(prompt: Prompt, body: JsonObject, problem: Problem) -> Iterator[RefusedField]:
    """What a client chose is never lasting, so that one caller cannot change another's requests."""
    ours, reasoning, message = prompt.options.adaptable, body.get("reasoning", {}), problem.message.lower()
    if problem.param == "include" and message.startswith("encrypted content is not supported"):
        yield RefusedField(ENCRYPTED_REASONING, lasting=True)
    elif "encrypted content" in message and any(item.get("type") == "reasoning" for item in body["input"]):
        yield RefusedField(EARLIER_REASONING, lasting=False)  # Another account, or another region, wrote it.
    if problem.param == "reasoning.summary" and "summary" in reasoning:
        yield RefusedField("summary", lasting=False)
    if problem.param == "reasoning.effort" and (effort := reasoning.get("effort")):
        if "unsupported parameter" in message:
            yield RefusedField("reasoning", lasting=ours)
        elif ours or prompt.options.thinking is False:
            yield RefusedField(f"effort={effort}", lasting=False)
    extras = prompt.options.api_extras
    if message.startswith("unknown parameter") and extras and problem.param in extras.fields:
        yield RefusedField(f"unknown={problem.param}", lasting=False)
    if problem.param == "temperature" and ours:
        yield RefusedField("temperature", lasting=True)
