"""The upstream engine: asks, asks again where that may help, and goes on from the text so far where it can."""

import asyncio
import random
from collections.abc import AsyncGenerator, Collection, Sequence
from contextlib import aclosing

from minutebook_events.chat.state import Message
from minutebook_events.completion_run import CompletionRun
from minutebook_events.errors import Refusal
from minutebook_events.json_text import repair_surrogates
from minutebook_events.options import Options
from minutebook_events.progress import Progress
from minutebook_formats.upstream.apis import APIS
from minutebook_formats.upstream.base import Prompt
from minutebook_formats.upstream.estimate import estimate_prompt
from minutebook_formats.upstream.failures import Stalled, TransientFailure
from minutebook_formats.upstream.responses.choice import with_best_api
from minutebook_formats.upstream.target import Target
from minutebook_log.rpc.prompts import LocalPrompt
from minutebook_runtime.secret_redactor import SecretRedactor
from minutebook_settings import ConfigError, UpstreamModel
from minutebook_worker.engines.base import CompletionTask, EngineCapacity
from minutebook_worker.engines.upstream.call import UpstreamCall
from minutebook_worker.engines.upstream.client import UpstreamClient
from minutebook_worker.engines.upstream.credentials import credentials_for
from minutebook_worker.engines.upstream.recognition import TargetFinder
from minutebook_worker.engines.upstream.replicas import ReplicaPool

_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 60.0
_REPLICA_REST = 5.0


class UpstreamEngine:
    _client: UpstreamClient | None = None
    context_length: int | None = None

    def __init__(self, name: str, model: UpstreamModel) -> None:
        self._name, self._model, self._finder = name, model, TargetFinder(name, model)
        self._replicas = ReplicaPool(model.upstream)
        self._refused: tuple[str, ...] = ()
        self.reads: Collection[str] = self._finder.target.reads

    async def start(self) -> EngineCapacity:
        if (api := self._finder.target.api) not in APIS:
            raise ConfigError(f"The model {self._name!r} asks for the {api} API, which this version cannot speak.")
        self._credentials = credentials_for(self._name, self._model, self._finder.target)
        self._client = UpstreamClient(self._model.silence_timeout)
        return EngineCapacity("upstream", self._model.slots, (await self._target()).context_length)

    async def stop(self) -> None:
        if self._client:
            await self._client.close()

    async def wait_until_dead(self) -> str:
        return await asyncio.Future[str]()

    def forget(self, owners: set[str]) -> None:
        """An upstream's cache is out of our reach."""

    async def count_tokens(self, messages: Sequence[Message], options: Options) -> int:
        """The server is not asked, because no prompt may leave without being recorded."""
        return estimate_prompt(messages, options)

    async def local_prompt(self, messages: Sequence[Message], options: Options, seed: int) -> LocalPrompt | None:
        return None

    async def prepare(self, run: CompletionRun) -> None:
        if run.raw_text or not self._finder.is_known:
            await self._target()

    def can_resume(self, run: CompletionRun, options: Options) -> bool:
        target = self._finder.target
        return not (run.parts or run.raw_text) or APIS[target.api].can_continue(target, run, options)

    async def generate(self, task: CompletionTask) -> AsyncGenerator[Sequence[Progress]]:
        assert self._client is not None
        target = await self._target(may_load=task.options.continue_last)
        target = with_best_api(self._model, target, task.messages, task.options)
        if task.options.continue_last and not target.can_continue:
            raise Refusal("invalid_request", "This model cannot go on from a last message of the assistant's.")
        events, failures, learnt = list(task.so_far.events), 0, list[str]()
        while True:
            before = CompletionRun(tuple(events))
            call = UpstreamCall(target, Prompt(task.messages, task.options, before, task.is_watched))
            try:
                with self._replicas.one() as replica:
                    async with aclosing(call.batches(self._client, self._credentials, replica.url)) as batches:
                        async for batch in batches:
                            events += batch
                            yield batch
                if learnt:  # Only success shows that these were the trouble.
                    self._refused = tuple(sorted({*self._refused, *learnt}))
                return
            except TransientFailure as failure:
                failures = 1 if CompletionRun(events).raw_text != before.raw_text else failures + 1
                asked_pause = failure.problem.retry_after or 0
                if failure.problem.upstream_status in (None, 502, 503):
                    self._finder.doubt()
                replica.cool_down(max(asked_pause, _REPLICA_REST))
                hopeless = failures > self._model.retries or not self.can_resume(CompletionRun(events), task.options)
                hopeless |= isinstance(failure, Stalled)
                hopeless |= task.has_fallback and not (CompletionRun(events).prompt or self._replicas.any_rested)
                if hopeless or (asked_pause > _LONGEST_PAUSE and not self._replicas.any_rested):
                    final: Refusal = failure
                    break
            except Refusal as refusal:
                if field := call.refused_field(refusal.problem):
                    target = target.model_copy(update={"refused": (*target.refused, field.name)})
                    learnt += [field.name] if field.lasting else []
                    continue
                if larger := call.with_more_context(refusal.problem):
                    target = larger
                    continue
                final = refusal
                break
            if not self._replicas.any_rested:
                pause = min(_FIRST_PAUSE * 2 ** (failures - 1) * random.uniform(1, 1.5), _LONGEST_PAUSE)
                await asyncio.sleep(max(pause, asked_pause))
            if not (self._finder.is_known or CompletionRun(events).prompt):
                target = await self._target()
        if failed := call.failure():
            yield [failed]
        raise self._fit_to_show(final)

    async def _target(self, *, may_load: bool = False) -> Target:
        assert self._client is not None
        target = await self._finder.find(self._client, self._credentials, may_load=may_load)
        self.reads, self.context_length = target.reads, target.context_length
        return target.model_copy(update={"refused": self._refused}) if self._refused else target

    def _fit_to_show(self, refusal: Refusal) -> Refusal:
        """Some servers quote the key that they were sent, or the whole request."""
        redactor = SecretRedactor(self._credentials.secrets, mask="[key]")
        message = redactor.redact(repair_surrogates(refusal.problem.message))
        return Refusal.of(refusal.problem.model_copy(update={"message": message}))
