"""Searches collections from any service. A gateway answers, since it has the views and knows who is in which group."""

import zlib
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from pydantic import TypeAdapter

from minutebook_events.base import Value
from minutebook_events.collections.search import Search, SearchResult
from minutebook_events.envelope import Actor
from minutebook_events.errors import Problem, Refusal
from minutebook_log.nats.bus import Bus
from minutebook_log.nats.layout import ROOT

_SUBJECT = f"{ROOT}.search-files"
_ANSWER = TypeAdapter[SearchResult | Problem](SearchResult | Problem)
_TIMEOUT = 90.0


class _Question(Value):
    asker: Actor
    person: str | None
    search: Search


async def search_files(bus: Bus, asker: Actor, search: Search) -> SearchResult:
    """The asker's groups are those that they are in now, whatever `asker` says."""
    question = _Question(asker=asker, person=asker.person, search=search).model_dump_json().encode()
    if (data := await bus.request(_SUBJECT, question, _TIMEOUT)) is None:
        raise Refusal("unavailable", "No gateway answered the search.", retry_after=2)
    if isinstance(answer := _ANSWER.validate_json(zlib.decompress(data)), Problem):
        raise Refusal.of(answer)
    return answer


@asynccontextmanager
async def serve_file_search(
    bus: Bus, search: Callable[[Actor, Search], Awaitable[SearchResult]]
) -> AsyncIterator[None]:
    async def answer(data: bytes) -> bytes:
        question = _Question.model_validate_json(data)
        asker = question.asker.model_copy(update={"person": question.person})
        try:
            return zlib.compress(_ANSWER.dump_json(await search(asker, question.search)), 1)
        except Refusal as refusal:
            return zlib.compress(_ANSWER.dump_json(refusal.problem), 1)

    async with bus.serve(_SUBJECT, answer, queue="gateways", concurrently=True):
        yield
