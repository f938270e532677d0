"""Answers with the result of long work or, to a caller that accepts a stream, with its progress and then its result."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from litestar.types import ASGIApp, Receive, Scope, Send

from minutebook_gateway.web.call import Call
from minutebook_gateway.web.errors import problem_of
from minutebook_gateway.web.wire import Wire, frame, whole
from minutebook_log.service import stop

Work = Callable[[Callable[[int, int], None]], Awaitable[Any]]
"""Is given a function to tell how many are done, and of how many."""

_EVERY = 0.5


async def with_progress(request: Call, work: Work) -> ASGIApp:
    if "text/event-stream" not in request.headers.get("accept", "").lower():
        return whole(await work(lambda done, total: None))

    async def respond(_: Scope, receive: Receive, send: Send) -> None:
        wire = Wire(receive, send, {})
        await wire.serve(_report(request, wire, work))

    return respond


async def _report(request: Call, wire: Wire, work: Work) -> None:
    """The stream opens at the first news, so that an early refusal is still a status."""
    news: dict[str, int] = {}
    task = asyncio.ensure_future(work(lambda done, total: news.update(done=done, total=total)))
    try:
        while not task.done():
            await asyncio.wait([task], timeout=_EVERY)
            if news:
                await wire.stream([frame(news, event="progress")])
        last = frame(task.result(), event="result")
    except Exception as error:
        if not wire.streaming:
            raise
        last = frame({"error": problem_of(request, error)}, event="error")
    finally:
        await stop(task)
    await wire.stream([last], last=True)
