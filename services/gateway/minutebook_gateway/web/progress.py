"""Answers with the result of long work or, to a caller that accepts a stream, with its progress and then its result."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from litestar.types import ASGIApp, Receive, Scope, Send

from minutebook_gateway.web.errors import problem_of
from minutebook_gateway.web.request import GatewayRequest
from minutebook_gateway.web.responder import Responder, json_app, sse_frame
from minutebook_runtime.concurrency import cancel_tasks

Work = Callable[[Callable[[int, int], None]], Awaitable[Any]]
"""Is given a function to tell how many are done, and of how many."""

_REPORT_INTERVAL = 0.5


async def with_progress(request: GatewayRequest, work: Work) -> ASGIApp:
    if "text/event-stream" not in request.headers.get("accept", "").lower():
        return json_app(await work(lambda done, total: None))

    async def respond(_: Scope, receive: Receive, send: Send) -> None:
        responder = Responder(receive, send, {})
        await responder.serve(_report(request, responder, work))

    return respond


async def _report(request: GatewayRequest, responder: Responder, work: Work) -> None:
    """The stream opens at the first progress, so that an early refusal is still an HTTP status."""
    progress: dict[str, int] = {}
    task = asyncio.ensure_future(work(lambda done, total: progress.update(done=done, total=total)))
    try:
        while not task.done():
            await asyncio.wait([task], timeout=_REPORT_INTERVAL)
            if progress:
                await responder.stream([sse_frame(progress, event="progress")])
        last = sse_frame(task.result(), event="result")
    except Exception as error:
        if not responder.streaming:
            raise
        last = sse_frame({"error": problem_of(request, error)}, event="error")
    finally:
        await cancel_tasks(task)
    await responder.stream([last], last=True)
