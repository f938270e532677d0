"""Runs calls. Async functions share one loop, so that they can share clients. Each call of a plain one has a thread."""

import asyncio
import inspect
import json
import traceback
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from threading import Thread
from typing import Any

from minutebook_tools.base import ToolError
from minutebook_tools.plugin_host.call import PluginCall
from minutebook_tools.plugin_host.functions import PluginFunction
from minutebook_tools.plugin_protocol import (
    CallBegan,
    CallEnded,
    CallSkipped,
    FromHost,
    FunctionName,
    Invoke,
    ServiceResponse,
    StopCall,
    claim,
)

_CALL = ContextVar[PluginCall | None]("call", default=None)
_MOST_THREADS = 1024


class CallRunner:
    """Runs calls. It is created on the event loop, and controlled from another thread."""

    def __init__(
        self, entries: Mapping[FunctionName, PluginFunction], send: Callable[[FromHost], None], claims: int
    ) -> None:
        self._entries, self._send, self._claims = entries, send, claims
        self._calls: dict[int, PluginCall] = {}
        self._loop = asyncio.get_running_loop()
        self._loop.set_default_executor(_Threads(_MOST_THREADS))

    def take(self, message: Invoke | StopCall | ServiceResponse) -> None:
        if isinstance(message, Invoke):
            started = self._calls[message.id] = PluginCall(message, self._send)
            if message.is_async:
                self._loop.call_soon_threadsafe(self._begin, started, True)
            else:
                Thread(target=self._begin, args=(started, False), daemon=True).start()
        elif call := self._calls.get(message.id):
            if isinstance(message, ServiceResponse):
                call.receive_response(message)
            else:
                self._loop.call_soon_threadsafe(lambda: call.task and call.task.cancel())
                call.end()

    def _begin(self, call: PluginCall, is_async: bool) -> None:
        if is_async:
            call.task = self._loop.create_task(self._run_async(call))
        elif self._claim(call, is_async=False):
            try:
                result = self._entries[call.name].begin(call)
                if inspect.isawaitable(result):
                    asyncio.run_coroutine_threadsafe(self._run_to_end(call, lambda: result), self._loop)
                else:
                    self._end(call, self._success(call, result))
            except BaseException as error:
                self._end(call, _failure(call, error))

    async def _run_async(self, call: PluginCall) -> None:
        if self._claim(call, is_async=True):
            await self._run_to_end(call, lambda: self._entries[call.name].begin(call))

    async def _run_to_end(self, call: PluginCall, work: Callable[[], Awaitable[Any]]) -> None:
        call.task = asyncio.current_task()
        _CALL.set(call)
        try:
            ended = self._success(call, await work())
        except BaseException as error:
            ended = _failure(call, error)
        # The call was stopped. A thread that it was waiting for cannot be stopped, and still counts as part of it.
        if call.has_ended:
            with suppress(asyncio.CancelledError):
                await asyncio.gather(*map(asyncio.wrap_future, list(call.threads)), return_exceptions=True)
        self._end(call, ended)

    def _claim(self, call: PluginCall, *, is_async: bool) -> bool:
        if is_ours := claim(self._claims, call.id):
            self._send(CallBegan(call.id))
        else:
            del self._calls[call.id]
            self._send(CallSkipped(is_async))
        return is_ours

    def _success(self, call: PluginCall, result: Any) -> CallEnded:
        return CallEnded(call.id, json.dumps(self._entries[call.name].finish(call, result)), call.then_answer)

    def _end(self, call: PluginCall, ended: CallEnded) -> None:
        call.end()
        del self._calls[call.id]
        self._send(ended)


class _Threads(ThreadPoolExecutor):
    """The executor behind `asyncio.to_thread`, which records the call that each piece of work belongs to."""

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Future[Any]:
        future = super().submit(function, *arguments, **named)
        if call := _CALL.get():
            call.threads.add(future)
            future.add_done_callback(call.threads.discard)
        return future


def _failure(call: PluginCall, error: BaseException) -> CallEnded:
    """Converts an exception to the call's result. Even `sys.exit` ends only that call."""
    if isinstance(error, ToolError):
        return CallEnded(call.id, tool_error_message=str(error))
    kind = type(error).__name__ if isinstance(error, Exception) else "Exited"
    return CallEnded(call.id, error=kind, stack="".join(traceback.format_tb(error.__traceback__)))
