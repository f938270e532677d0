"""Answers a stateless call: starts its turn, waits on the line, and cancels it if the caller leaves."""

from collections.abc import AsyncGenerator, Callable, Iterable, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from typing import Protocol

from litestar.types import ASGIApp, Receive, Scope, Send

from minutebook_events.base import JsonObject
from minutebook_events.chat.events import CompletionEnded
from minutebook_events.errors import Problem, Refusal
from minutebook_events.progress import TokenLogprob, TokensGenerated
from minutebook_gateway.core.ids import Ids
from minutebook_gateway.core.turns import Ask, Turn
from minutebook_gateway.core.watching import Batch, Output, Watch
from minutebook_gateway.web.call import Call
from minutebook_gateway.web.errors import problem_of
from minutebook_gateway.web.wire import Wire


@dataclass
class Answer:
    ended: CompletionEnded
    logprobs: list[TokenLogprob] = field(default_factory=list)


class Voice(Protocol):
    """How one wire protocol words a turn."""

    def whole(self, answers: Sequence[Answer]) -> JsonObject: ...

    def frames(self, index: int, output: Output) -> Iterable[bytes]: ...

    def last_frames(self) -> Iterable[bytes]: ...

    def failure_frames(self, problem: Problem) -> Iterable[bytes]: ...


async def answer(call: Call, ask: Ask, ids: Ids, voice_for: Callable[[Turn], Voice], *, stream: bool) -> ASGIApp:
    turn = await call.gateway.turns.start(call.actor, ask, ids)
    call.state.headers = {"x-chat-id": turn.chat_id, "x-request-id": turn.jobs[0].reply_id}

    async def respond(_: Scope, receive: Receive, send: Send) -> None:
        wire, voice, batches = Wire(receive, send, call.state.headers), voice_for(turn), _batches(call, turn)
        async with aclosing(batches):
            writer = _stream(call, wire, voice, batches) if stream else _whole(wire, voice, batches)
            # With a key the caller can come back for the rest. A gateway that stops cancels this task, not the reply.
            if not await wire.serve(writer) and ids.fingerprint is None:
                await _cancel(call, turn)

    return respond


async def _batches(call: Call, turn: Turn) -> AsyncGenerator[Batch]:
    """Raises Refusal as soon as one reply fails, after the output that came before it."""
    gateway = call.gateway
    async with aclosing(Watch(gateway.log, turn, gateway.settings.gateway.worker_wait).batches()) as batches:
        async for batch in batches:
            for position, (_, output) in enumerate(batch):
                if isinstance(output, CompletionEnded):
                    if output.problem:
                        yield batch[:position]
                        await _cancel(call, turn)
                        raise Refusal.of(output.problem)
                    gateway.turns.affinity.remember(call.actor.id, output.parts, output.claims)
            yield batch


async def _whole(wire: Wire, voice: Voice, batches: AsyncGenerator[Batch]) -> None:
    answers: dict[int, Answer] = {}
    logprobs: dict[int, list[TokenLogprob]] = {}
    async for batch in batches:
        for index, output in batch:
            if isinstance(output, TokensGenerated):
                logprobs.setdefault(index, []).extend(output.logprobs)
            elif isinstance(output, CompletionEnded):
                answers[index] = Answer(output, logprobs.get(index, []))
    await wire.whole(voice.whole([answers[index] for index in sorted(answers)]))


async def _stream(call: Call, wire: Wire, voice: Voice, batches: AsyncGenerator[Batch]) -> None:
    """The stream opens with the first output, so that a model's refusal can still be a status."""
    try:
        async for batch in batches:
            if batch or wire.streaming:
                await wire.stream(frame for index, output in batch for frame in voice.frames(index, output))
        await wire.stream(voice.last_frames(), last=True)
    except Exception as error:
        if not wire.streaming:
            raise
        await wire.stream(voice.failure_frames(problem_of(call, error)), last=True)


async def _cancel(call: Call, turn: Turn) -> None:
    with suppress(Refusal):
        for job in turn.jobs:
            await call.gateway.log.endings.cancel(turn.chat_id, job.reply_id, call.actor, "hung_up")
