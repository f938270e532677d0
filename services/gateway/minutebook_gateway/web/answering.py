"""Answers a stateless call: starts its turn, waits on the line, and cancels it if the caller leaves."""

from collections.abc import AsyncGenerator, Callable, Coroutine, Iterable, Sequence
from contextlib import aclosing
from typing import Any, Protocol

from litestar.types import ASGIApp, Receive, Scope, Send

from minutebook_events.base import JsonObject
from minutebook_events.chat.events import CompletionEnded
from minutebook_events.chat.step_events import ToolCallEnded
from minutebook_events.envelope import Actor
from minutebook_events.errors import Problem, Refusal
from minutebook_gateway.core.ask import Ask
from minutebook_gateway.core.gateway import Gateway
from minutebook_gateway.core.ids import Ids
from minutebook_gateway.core.outputs import Batch, Output
from minutebook_gateway.core.turns import Turn
from minutebook_gateway.core.watching import Watch
from minutebook_gateway.web.call import Call
from minutebook_gateway.web.errors import problem_of
from minutebook_gateway.web.merging import Merger
from minutebook_gateway.web.retrying import earlier_turn
from minutebook_gateway.web.wire import Wire


class Voice(Protocol):
    """How one wire protocol words a turn."""

    def whole(self, outcomes: Sequence[CompletionEnded]) -> JsonObject: ...

    def frames(self, index: int, output: Output) -> Iterable[bytes]: ...

    def last_frames(self) -> Iterable[bytes]: ...

    def failure_frames(self, problem: Problem) -> Iterable[bytes]: ...


async def answer(call: Call, ask: Ask, ids: Ids, voice_for: Callable[[Turn], Voice], *, stream: bool) -> ASGIApp:
    turn = await earlier_turn(call, ids) or await new_turn(call, ask, ids)
    return answer_with(call, turn, ids, voice_for(turn), stream=stream)


async def new_turn(call: Call, ask: Ask, ids: Ids) -> Turn:
    ask = await call.gateway.threads.placed(call.actor, ask, ids)
    return await call.gateway.turns.start_or_try_again(call.actor, ask, ids)


def answer_with(call: Call, turn: Turn, ids: Ids, voice: Voice, *, stream: bool) -> ASGIApp:
    async def write(wire: Wire) -> None:
        async with aclosing(_merged(call, turn)) as batches:
            await (_stream(call, turn, wire, voice, batches) if stream else _whole(wire, voice, batches))

    return on_the_line(call, turn, write, hang_up_cancels=ids.fingerprint is None)


def on_the_line(
    call: Call, turn: Turn, write: Callable[[Wire], Coroutine[Any, Any, None]], *, hang_up_cancels: bool
) -> ASGIApp:
    """A caller with an idempotency key can come back for the rest. A gateway that stops never cancels a reply."""
    call.state.headers = {"x-chat-id": turn.chat_id, "x-reply-id": turn.reply_ids[0]}

    async def respond(_: Scope, receive: Receive, send: Send) -> None:
        wire = Wire(receive, send, call.state.headers)
        if not await wire.serve(write(wire)) and hang_up_cancels:
            await call.gateway.turns.abandon(turn, call.actor)

    return respond


async def outputs(gateway: Gateway, turn: Turn, actor: Actor) -> AsyncGenerator[Batch]:
    """Raises Refusal as soon as one reply fails, after the output that came before it."""
    async with aclosing(Watch(gateway, turn).batches()) as batches:
        async for batch in batches:
            for position, (_, output) in enumerate(batch):
                if isinstance(output, CompletionEnded) and output.problem:
                    yield batch[:position]
                    await gateway.turns.abandon(turn, actor)
                    raise Refusal.of(output.problem)
            yield batch


async def _merged(call: Call, turn: Turn) -> AsyncGenerator[Batch]:
    assert turn.first_reply.reply is not None
    mergers = [Merger(turn.first_reply.reply) for _ in turn.reply_ids]
    async with aclosing(outputs(call.gateway, turn, call.actor)) as batches:
        async for batch in batches:
            if any(isinstance(output, ToolCallEnded) for _, output in batch):
                call.state.headers["x-should-retry"] = "false"  # Were it to fail now, a retry would act again.
            yield [(index, merged) for index, output in batch for merged in mergers[index].on(output)]


async def _whole(wire: Wire, voice: Voice, batches: AsyncGenerator[Batch]) -> None:
    ended = {index: output async for batch in batches for index, output in batch if isinstance(output, CompletionEnded)}
    await wire.whole(voice.whole([ended[index] for index in sorted(ended)]))


async def _stream(call: Call, turn: Turn, wire: Wire, voice: Voice, batches: AsyncGenerator[Batch]) -> None:
    """The stream opens once the model has the request, so that its refusal can still be a status."""
    running, frames = len(turn.reply_ids), list[bytes]()
    try:
        async for batch in batches:
            frames = [frame for index, output in batch for frame in voice.frames(index, output)]
            running -= sum(isinstance(output, CompletionEnded) for _, output in batch)
            if running and (batch or wire.streaming):
                await wire.stream(frames)
                frames = []
        await wire.stream([*frames, *voice.last_frames()], last=True)
    except Exception as error:
        if not wire.streaming:
            raise
        await wire.stream(voice.failure_frames(problem_of(call, error)), last=True)
