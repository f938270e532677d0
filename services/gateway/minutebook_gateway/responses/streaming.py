"""A response's events, from its start, live or replayed, for any transport."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from minutebook_events.base import JsonObject
from minutebook_events.chat.events import CompletionEnded
from minutebook_events.errors import Refusal
from minutebook_gateway.core.turns import Turn
from minutebook_gateway.core.watching import Watch
from minutebook_gateway.openai import error_body
from minutebook_gateway.responses.events import Events
from minutebook_gateway.responses.lookup import Lookup
from minutebook_gateway.responses.pictures import fill_in
from minutebook_gateway.web.call import Call
from minutebook_gateway.web.errors import problem_of
from minutebook_gateway.web.wire import Wire, frame


async def response_events(lookup: Lookup, turn: Turn, *, at_once: bool) -> AsyncGenerator[list[JsonObject]]:
    """Unless `at_once`, nothing is sent before the model has the request, and its refusal is raised."""
    events, opened = Events(turn.chat_id, turn.first_reply), at_once
    if opened:
        yield list(events.opening())
    async with aclosing(Watch(lookup.gateway, turn).batches()) as batches:
        async for batch in batches:
            if batch and not opened:
                if isinstance(first := batch[0][1], CompletionEnded) and first.problem:
                    raise Refusal.of(first.problem)
                opened = True
                yield list(events.opening())
            if opened:
                told = [event for _, output in batch for event in events.on(output)]
                await fill_in(lookup.gateway.log, turn.chat_id, told)
                yield told
    told = list(events.closing(await lookup.current(turn.chat_id, turn.first_reply.id)))
    await fill_in(lookup.gateway.log, turn.chat_id, told)
    yield told


async def write_events(call: Call, turn: Turn, wire: Wire, *, at_once: bool, after: int = -1) -> None:
    last_words = []
    try:
        async with aclosing(response_events(Lookup(call.gateway, call.actor), turn, at_once=at_once)) as batches:
            async for events in batches:
                await wire.stream(frame(e, event=e["type"]) for e in events if e["sequence_number"] > after)
    except Exception as error:
        if not wire.streaming:
            raise
        # It is this connection that failed, and not the response, which can be followed again.
        last_words = [frame({"type": "error"} | error_body(problem_of(call, error)), event="error")]
    await wire.stream([*last_words, b"data: [DONE]\n\n"], last=True)
