"""One request to an upstream, from a prompt to the progress that it gives."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from datetime import UTC, datetime

from pydantic_core import from_json, to_json

from minutebook_events.base import JsonObject
from minutebook_events.chat.provider_data import refuse_other_apis
from minutebook_events.completion_run import CompletionRun
from minutebook_events.errors import Problem
from minutebook_events.json_text import repair_surrogates
from minutebook_events.outcome import Provenance, SentRequest, Usage
from minutebook_events.progress import CompletionAccepted, CompletionClosed, Progress, PromptRead, RequestFailed
from minutebook_formats.upstream.apis import APIS, prelude_for, reader_for, refused_spare_tools, request_for
from minutebook_formats.upstream.base import Prompt, RefusedField
from minutebook_formats.upstream.estimate import estimate_prompt
from minutebook_formats.upstream.failures import TransientFailure, connection_failure
from minutebook_formats.upstream.target import Target, record_of
from minutebook_runtime.concurrency import in_thread_if_large
from minutebook_worker.engines.upstream.client import ACCEPTED, DONE, Exchange, UpstreamClient
from minutebook_worker.engines.upstream.credentials.base import Credentials

_BYTES_PER_PART = 100
_LONGEST_LABEL = 256
_PRELUDE_PATIENCE = 120


class UpstreamCall:
    def __init__(self, target: Target, prompt: Prompt) -> None:
        self._target, self._prompt, self._api = target, prompt, APIS[target.api]
        self._reader = reader_for(target, prompt)
        self._is_read = prompt.so_far.prompt is not None
        self._sent: SentRequest | None = None

    async def batches(
        self, client: UpstreamClient, credentials: Credentials, address: str
    ) -> AsyncGenerator[list[Progress]]:
        reader, so_far, done = self._reader, self._prompt.so_far, False
        if so_far.raw_text:
            await self._ask_prelude(client, credentials, address)
        size = _BYTES_PER_PART * sum(len(message.parts) for message in self._prompt.messages)
        exchange, sent, self._estimate = await in_thread_if_large(size, self._write, address)
        exchange.headers = await credentials.headers(self._target, exchange.url, exchange.body, exchange.headers)
        self._exchange, self._sent = exchange, sent
        try:
            async with aclosing(client.chunks(exchange, self._api)) as chunks:
                async for chunk in chunks:
                    if done := chunk is DONE:
                        break
                    if chunk is ACCEPTED:
                        if not so_far.all(CompletionAccepted):
                            yield [CompletionAccepted()]
                    elif events := self._read(chunk):
                        yield events if self._is_read else [self._prompt_read(), *events]
        except TransientFailure:
            if reader.reason is None:
                raise
        if not done and reader.reason is None:
            raise connection_failure("ended its stream before the reply")
        events, reason = reader.finish()
        usage = reader.usage and _usage_after_takeover(reader.usage, so_far)
        closed = CompletionClosed(
            at=datetime.now(UTC), reason=reason, stop_string=reader.stop_string, usage=usage, opaque=reader.opaque
        )
        yield [*([] if self._is_read else [self._prompt_read()]), *events, closed]

    def failure(self) -> RequestFailed | None:
        """None if nothing was sent, or if output has already told what was."""
        if self._sent is None or self._is_read:
            return None
        return RequestFailed(provenance=self._provenance(), sent=self._sent)

    def refused_field(self, problem: Problem) -> RefusedField | None:
        if self._sent is None or problem.upstream_status is None:
            return None
        field = self._api.refused_field(self._target, self._prompt, from_json(self._exchange.body), problem)
        return field or refused_spare_tools(self._target, self._prompt, problem)

    def with_more_context(self, problem: Problem) -> Target | None:
        if problem.code != "context_length_exceeded" or self._sent is None:
            return None
        return self._api.with_more_context(self._target, self._prompt)

    async def _ask_prelude(self, client: UpstreamClient, credentials: Credentials, address: str) -> None:
        if request := prelude_for(self._target, self._prompt):
            url, body = self._api.url(address, request.path), to_json(request.body)
            headers = await credentials.headers(self._target, url, body, {"content-type": "application/json"})
            self._prompt = replace(self._prompt, prelude=await client.fetch(url, body, headers, _PRELUDE_PATIENCE))

    def _write(self, address: str) -> tuple[Exchange, SentRequest, int]:
        """Also estimates the prompt's tokens, which costs less now than when the first token has come."""
        refuse_other_apis(self._prompt.messages, self._prompt.options, self._target.api)
        request = request_for(self._target, self._prompt)
        headers = {"content-type": "application/json"} | {name.lower(): each for name, each in request.headers.items()}
        exchange = Exchange(self._api.url(address, request.path), to_json(request.body), headers)
        estimate = estimate_prompt(self._prompt.messages, self._prompt.options)
        return exchange, record_of(self._target, request.body, exchange.body), estimate

    def _read(self, chunk: JsonObject) -> list[Progress]:
        try:
            return self._reader.feed(chunk)
        except (AttributeError, LookupError, TypeError, ValueError):
            raise connection_failure(f"sent a chunk that is not in the shape of the {self._target.api} API") from None

    def _prompt_read(self) -> PromptRead:
        self._is_read = True
        if (reported := self._reader.usage) and reported.input_tokens:
            usage = reported.model_copy(update={"output_tokens": 0, "reasoning_tokens": 0})
        else:
            usage = Usage(input_tokens=self._estimate, estimated=True)
        return PromptRead(
            at=datetime.now(UTC),
            provenance=self._provenance(),
            usage=usage,
            sent=self._sent,
            opaque=self._reader.opaque,
        )

    def _provenance(self) -> Provenance:
        return Provenance(
            engine="upstream",
            model=self._target.model,
            provider=self._target.provider,
            api=self._target.api,
            revision=_label(self._reader.revision),
            reported_model=_label(self._reader.model),
            request_id=_label(self._exchange.request_id or self._reader.response_id),
        )


def _label(said: object) -> str | None:
    return repair_surrogates(str(said)[:_LONGEST_LABEL]) if said else None


def _usage_after_takeover(reported: Usage, so_far: CompletionRun) -> Usage:
    """After a takeover the upstream counts the earlier output as prompt. Its total is right, and the split a guess."""
    if not so_far.raw_text:
        return reported
    earlier = min(so_far.usage.output_tokens, reported.input_tokens)
    prompt = reported.input_tokens - earlier
    cached = min(reported.cached_tokens, prompt)
    written = min(reported.cache_write_tokens, prompt - cached)
    return Usage(
        input_tokens=prompt,
        output_tokens=reported.output_tokens + earlier,
        cached_tokens=cached,
        cache_write_tokens=written,
        hour_cache_write_tokens=min(reported.hour_cache_write_tokens, written),
        reasoning_tokens=reported.reasoning_tokens,
        estimated=True,
    )
