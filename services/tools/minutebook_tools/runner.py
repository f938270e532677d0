"""Runs plug-ins' code away from the service's loop, so that code which blocks never holds up a heartbeat."""

import asyncio
import inspect
from collections.abc import Awaitable
from concurrent.futures import Future
from functools import cached_property, partial
from threading import Thread
from typing import Any

from minutebook_tools.marks import Function


class Exited(Exception):
    """A plug-in called `sys.exit`, or the like. That ends its call, and not the service."""


class Runner:
    """Async functions share one loop, so that they can share clients. Each call of a plain one has a thread."""

    async def call(self, function: Function, /, *arguments: Any, **named: Any) -> Any:
        call = partial(function, *arguments, **named)
        result = call() if inspect.iscoroutinefunction(function) else await _in_a_thread(call)
        if inspect.isawaitable(result):
            return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(_contained(result), self._loop))
        return result

    @cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        loop = asyncio.new_event_loop()
        Thread(target=loop.run_forever, name="plug-ins", daemon=True).start()
        return loop


async def _in_a_thread(call: Function) -> Any:
    """Not a pool's: a function that never returns would use one of those up, and keep the process from ending."""
    outcome: Future[Any] = Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(call())
            except BaseException as error:
                is_plain = isinstance(error, Exception) and not isinstance(error, StopIteration)
                outcome.set_exception(error if is_plain else Exited())

    Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(outcome)


async def _contained(work: Awaitable[Any]) -> Any:
    try:
        return await work
    except (SystemExit, KeyboardInterrupt):
        raise Exited from None
