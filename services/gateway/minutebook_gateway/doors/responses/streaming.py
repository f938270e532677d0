"""A response's events, from its start, live or replayed, for any transport."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing

from minutebook_events.base import JsonObject
from minutebook_events.chat.events import CompletionEnded
from minutebook_events.errors import Problem, Refusal
from minutebook_gateway.core.turn_follower import TurnFollower
from minutebook_gateway.core.turns import Turn
from minutebook_gateway.doors.responses.event_encoder import EventEncoder
from minutebook_gateway.doors.responses.images import inline_images
from minutebook_gateway.doors.responses.lookup import ResponseLookup
from minutebook_gateway.protocols.openai.errors import error_body
from minutebook_gateway.web.errors import problem_of
from minutebook_gateway.web.request import GatewayRequest
from minutebook_gateway.web.responder import Responder, sse_frame


async def response_events(
    lookup: ResponseLookup, turn: Turn, headers: Mapping[str, str], *, at_once: bool
) -> AsyncGenerator[list[JsonObject]]:
    """Unless `at_once`, nothing is sent before the model has the request, and its refusal is raised."""
    events, opened = EventEncoder(turn.chat_id, turn.first_reply), at_once
    if opened:
        yield list(events.opening())
    async with aclosing(TurnFollower(lookup.gateway, turn).batches()) as batches:
        async for batch in batches:
            if batch and not opened:
                if isinstance(first := batch[0][1], CompletionEnded) and first.problem:
                    _refuse(first.problem, headers)
                opened = True
                yield list(events.opening())
            if opened:
                encoded = [event for _, output in batch for event in events.on(output)]
                await inline_images(lookup.gateway.chats, lookup.actor, turn.chat_id, encoded)
                yield encoded
    encoded = list(events.closing(await lookup.current(turn.chat_id, turn.first_reply.id)))
    await inline_images(lookup.gateway.chats, lookup.actor, turn.chat_id, encoded)
    yield encoded


def _refuse(problem: Problem, headers: Mapping[str, str]) -> None:
    """Raises Refusal, unless the stream must tell of it.

    Codex knows a prompt that is too long only from `response.failed`, and gives up at a 400.
    """
    names = (headers.get("originator", ""), headers.get("user-agent", ""), *headers)
    is_codex = any(name.lower().startswith(("codex", "x-codex-")) for name in names)
    if not (is_codex and problem.code == "context_length_exceeded"):
        raise Refusal.of(problem)


async def write_events(
    request: GatewayRequest, turn: Turn, responder: Responder, *, at_once: bool, after: int = -1
) -> None:
    error_frames = []
    try:
        async with aclosing(
            response_events(ResponseLookup(request.gateway, request.actor), turn, request.headers, at_once=at_once)
        ) as batches:
            async for events in batches:
                await responder.stream(sse_frame(e, event=e["type"]) for e in events if e["sequence_number"] > after)
    except Exception as error:
        if not responder.streaming:
            raise
        # It is this connection that failed, and not the response, which can be followed again.
        error_frames = [sse_frame({"type": "error"} | error_body(problem_of(request, error)), event="error")]
    await responder.stream([*error_frames, b"data: [DONE]\n\n"], last=True)
