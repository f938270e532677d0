"""The upstream engine: asks, asks again where that may help, and goes on from the text so far where it can."""

import asyncio
import os
import random
from collections.abc import AsyncGenerator, Collection, Sequence
from contextlib import aclosing
from datetime import UTC, datetime

from minutebook_events.chat.state import Message
from minutebook_events.completion_run import CompletionRun
from minutebook_events.errors import Refusal
from minutebook_events.json_text import repair_surrogates
from minutebook_events.options import Options
from minutebook_events.outcome import Provenance, Usage
from minutebook_events.parts import Citation, Text
from minutebook_events.progress import CompletionAccepted, CompletionClosed, Progress, PromptRead
from minutebook_formats.effort import starts_in_reasoning
from minutebook_formats.upstream.request import (
    arguments_for_template,
    estimate_prompt,
    request_body,
    settings_digest,
    with_upstream_name,
)
from minutebook_log.rpc.prompts import LocalPrompt
from minutebook_runtime.concurrency import in_thread_if_large
from minutebook_settings import ConfigError, UpstreamModel
from minutebook_worker.engines.base import CompletionTask, EngineCapacity
from minutebook_worker.engines.parsing import OutputParser
from minutebook_worker.engines.upstream.chunks import ChunkReader
from minutebook_worker.engines.upstream.client import ACCEPTED, DONE, UpstreamClient
from minutebook_worker.engines.upstream.failures import Stalled, TransientFailure, connection_failure
from minutebook_worker.engines.upstream.replicas import ReplicaPool

_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 60.0
_BYTES_PER_PART = 100
_REPLICA_REST = 5.0


class UpstreamEngine:
    _client: UpstreamClient | None = None

    def __init__(self, name: str, model: UpstreamModel) -> None:
        self._name, self._model = name, with_upstream_name(name, model)
        self._provenance = Provenance(
            engine="upstream", model=str(self._model.upstream_model), settings_digest=settings_digest(self._model)
        )
        self.reads: Collection[str] = model.reads
        self._replicas = ReplicaPool(model.upstream)
        self._api_key = os.environ.get(model.api_key_env, "").strip() if model.api_key_env else None

    async def start(self) -> EngineCapacity:
        if self._api_key == "":
            raise ConfigError(
                f"The model {self._name!r} takes its key from {self._model.api_key_env}, which is not set."
            )
        self._client = UpstreamClient(self._api_key, self._model.silence_timeout)
        return EngineCapacity("upstream", self._model.slots, self._model.context_length)

    async def stop(self) -> None:
        if self._client:
            await self._client.close()

    async def wait_until_dead(self) -> str:
        return await asyncio.Future[str]()

    def forget(self, owners: set[str]) -> None:
        """An upstream's cache is out of our reach."""

    async def count_tokens(self, messages: Sequence[Message], options: Options) -> int:
        return estimate_prompt(messages, options)

    async def written(self, messages: Sequence[Message], options: Options, seed: int) -> LocalPrompt | None:
        return None

    def can_resume(self, run: CompletionRun, options: Options) -> bool:
        """Only text can be sent back for the model to go on with, and a server starts its grammar afresh."""
        if not (run.parts or run.raw_text):
            return True
        constrained = options.output_format or options.tool_choice not in (None, "auto", "none")
        said = [part for part in run.parts if not isinstance(part, Citation)]
        ends_in_text = self._model.format or all(isinstance(part, Text) for part in said[-1:])
        return bool(self._model.can_continue and run.raw_text and ends_in_text and not constrained)

    async def generate(self, task: CompletionTask) -> AsyncGenerator[Sequence[Progress]]:
        if task.options.continue_last and not self._model.can_continue:
            raise Refusal("invalid_request", "This model cannot go on from a last message of the assistant's.")
        events, failures = list(task.so_far.events), 0
        while True:
            before = CompletionRun(tuple(events))
            try:
                with self._replicas.one() as replica:
                    async with aclosing(self._ask(replica.url, task, before)) as batches:
                        async for batch in batches:
                            events += batch
                            yield batch
                return
            except TransientFailure as failure:
                failures = 1 if CompletionRun(events).raw_text != before.raw_text else failures + 1
                asked_pause = failure.problem.retry_after or 0
                replica.cool_down(max(asked_pause, _REPLICA_REST))
                hopeless = failures > self._model.retries or not self.can_resume(CompletionRun(events), task.options)
                hopeless |= isinstance(failure, Stalled)
                if hopeless or (asked_pause > _LONGEST_PAUSE and not self._replicas.any_rested):
                    raise self._fit_to_show(failure) from None
            except Refusal as refusal:
                raise self._fit_to_show(refusal) from None
            if not self._replicas.any_rested:
                pause = min(_FIRST_PAUSE * 2 ** (failures - 1) * random.uniform(1, 1.5), _LONGEST_PAUSE)
                await asyncio.sleep(max(pause, asked_pause))

    async def _ask(self, url: str, task: CompletionTask, so_far: CompletionRun) -> AsyncGenerator[list[Progress]]:
        assert self._client is not None
        reader, unread, done = (
            ChunkReader(self._parser(task.options, so_far), task.options),
            so_far.prompt is None,
            False,
        )
        url += "/completions" if task.options.raw else "/chat/completions"
        try:
            size = _BYTES_PER_PART * sum(len(message.parts) for message in task.messages)
            body = await in_thread_if_large(
                size, request_body, self._model, task.messages, task.options, so_far, task.is_watched
            )
            async with aclosing(self._client.chunks(url, body)) as chunks:
                async for chunk in chunks:
                    if done := chunk is DONE:
                        break
                    if chunk is ACCEPTED and not so_far.all(CompletionAccepted):
                        yield [CompletionAccepted()]
                    if events := _read(reader, chunk):
                        yield [self._prompt_read(task, reader), *events] if unread else events
                        unread = False
        except TransientFailure:
            if reader.reason is None:
                raise
        if not done and reader.reason is None:
            raise connection_failure("ended its stream before the reply")
        events, reason = reader.finish()
        usage = reader.usage and _usage_after_takeover(reader.usage, so_far)
        closed = CompletionClosed(at=datetime.now(UTC), reason=reason, stop_string=reader.stop_string, usage=usage)
        yield [*([self._prompt_read(task, reader)] if unread else []), *events, closed]

    def _parser(self, options: Options, so_far: CompletionRun) -> OutputParser:
        family, arguments = self._model.format, arguments_for_template(self._model, options)
        in_reasoning = (
            family is not None
            and not options.continue_last
            and starts_in_reasoning(
                family, arguments, has_tools=bool(options.offered_tools), default=self._model.thinking
            )
        )
        return OutputParser(family, options, in_reasoning=in_reasoning, so_far=so_far)

    def _prompt_read(self, task: CompletionTask, reader: ChunkReader) -> PromptRead:
        return PromptRead(
            at=datetime.now(UTC),
            provenance=self._provenance.model_copy(update={"revision": reader.revision}),
            usage=Usage(input_tokens=estimate_prompt(task.messages, task.options), estimated=True),
        )

    def _fit_to_show(self, refusal: Refusal) -> Refusal:
        """Some servers quote the key that they were sent."""
        message = repair_surrogates(refusal.problem.message)
        message = message.replace(self._api_key, "[key]") if self._api_key else message
        return Refusal.of(refusal.problem.model_copy(update={"message": message}))


def _read(reader: ChunkReader, chunk: dict[str, object]) -> list[Progress]:
    try:
        return reader.feed(chunk)
    except (AttributeError, LookupError, TypeError, ValueError):
        raise connection_failure("sent a chunk that is not in the shape of Chat Completions") from None


def _usage_after_takeover(reported: Usage, so_far: CompletionRun) -> Usage:
    """After a takeover the upstream counts the earlier output as prompt. Its total is right, and the split a guess."""
    if not so_far.raw_text:
        return reported
    earlier = min(so_far.usage.output_tokens, reported.input_tokens)
    prompt = reported.input_tokens - earlier
    return Usage(
        input_tokens=prompt,
        output_tokens=reported.output_tokens + earlier,
        cached_tokens=min(reported.cached_tokens, prompt),
        reasoning_tokens=reported.reasoning_tokens,
        estimated=True,
    )
