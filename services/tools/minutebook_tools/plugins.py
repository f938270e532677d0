"""The plug-ins' functions, for the rest of the service to call."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any, Self

from minutebook_events.base import JsonObject
from minutebook_events.parts import Text, Widget
from minutebook_runtime.concurrency import cancel_tasks, describe_without_message
from minutebook_settings import Settings
from minutebook_tools.base import RunningCall, ServerTool, ToolError, Toolkit, ToolOutput
from minutebook_tools.decorators import ActionMark, ToolMark
from minutebook_tools.live_call import LiveCall
from minutebook_tools.plugin_pool import PluginPool
from minutebook_tools.plugin_process import Invocation, PluginProcess, ProcessLost
from minutebook_tools.plugin_protocol import (
    CallEmitted,
    CallEnded,
    CallScope,
    DeclaredFunction,
    FunctionName,
    ModelQuestion,
    ServiceRequest,
    ServiceResponse,
)

logger = logging.getLogger(__name__)

_GRACE_PERIOD = 5.0


class PluginFailed(Exception):
    """A function raised an error, of which only the type and the stack are known: its message may hold content."""

    def __init__(self, kind: str, stack: str) -> None:
        self.kind, self.stack = kind, stack


def type_of(error: Exception) -> str:
    return error.kind if isinstance(error, PluginFailed) else type(error).__name__


def trace_of(error: Exception) -> str:
    return f"{error.kind}\n{error.stack}" if isinstance(error, PluginFailed) else describe_without_message(error)


class Plugins:
    def __init__(self, processes: PluginPool, functions: dict[FunctionName, DeclaredFunction]) -> None:
        self._processes, self._functions = processes, functions
        marks = [(name, declared.mark) for name, declared in functions.items()]
        self.toolkits = [self._toolkit(name, mark) for name, mark in marks if isinstance(mark, ToolMark)]
        self.actions = {name.name: mark for name, mark in marks if isinstance(mark, ActionMark)}
        self.guardrails = [name for kind, name in functions if kind == "guardrail"]
        self.hooks = [name for kind, name in functions if kind == "hook"]

    @classmethod
    @asynccontextmanager
    async def open(cls, settings: Settings, max_wait: float = _GRACE_PERIOD) -> AsyncIterator[Self]:
        """Loads the plug-ins. Raises ConfigError if one does not load."""
        processes = PluginPool(settings, max_wait)
        try:
            yield cls(processes, await processes.main.functions() if settings.plugins else {})
        finally:
            await processes.close()

    async def run_guardrail_or_hook(
        self, name: FunctionName, limit: asyncio.Timeout, call_scope: CallScope, *arguments: Any
    ) -> Any:
        """Runs a guardrail or a hook. It changes nothing, so it is run again if another function ends its process."""
        invocation = self._invocation(name, arguments, call_scope, limit, lambda *_: None)
        with suppress(ProcessLost):
            return _value(await self._processes.run(invocation))
        return _value(await self._processes.run(invocation))

    async def run(self, name: FunctionName, argument: Any, call: LiveCall, sender: Widget | None = None) -> Any:
        """Runs a tool or an action's handler."""
        support, call_scope = (
            _CallSupport(call),
            CallScope(call.chat_id, call.owner, call.chat.person, call.step_id, sender),
        )
        try:
            ended = await self._processes.run(self._invocation(name, (argument,), call_scope, call.limit, support.take))
        finally:
            await support.close()
        call.then_answer = ended.then_answer
        return _value(ended)

    def _invocation(
        self,
        name: FunctionName,
        arguments: tuple[Any, ...],
        call_scope: CallScope,
        limit: asyncio.Timeout,
        listener: Callable[[CallEmitted | ServiceRequest, PluginProcess], None],
    ) -> Invocation:
        seconds = (limit.when() or 0) - asyncio.get_running_loop().time()
        return Invocation(name, self._functions[name].is_async, arguments, call_scope, limit, seconds, listener)

    def _toolkit(self, name: FunctionName, mark: ToolMark) -> Toolkit:
        async def run(arguments: JsonObject, call: RunningCall) -> ToolOutput:
            assert isinstance(call, LiveCall)
            return ToolOutput((Text(text=await self.run(name, arguments, call)),))

        declared = self._functions[name]
        tool = ServerTool(name.name, declared.description, declared.parameters, run, mark.repeatable, mark.timeout)
        return Toolkit(tool.name, "plugin", tool.name, tool.description, (tool,), mark.needs_approval)


class _CallSupport:
    """What the service does for one call, as its function runs."""

    def __init__(self, call: LiveCall) -> None:
        self._call, self._is_open = call, True
        self._tasks: set[asyncio.Task[None]] = set()

    def take(self, message: CallEmitted | ServiceRequest, process: PluginProcess) -> None:
        if not self._is_open:
            return
        if isinstance(message, CallEmitted):
            # The plug-in's process applies the same output budget, and has already told the plug-in.
            with suppress(ToolError):
                self._call.emit(message.event)
        else:
            self._tasks.add(task := asyncio.create_task(self._serve_request(message, process)))
            task.add_done_callback(self._tasks.discard)

    async def close(self) -> None:
        self._is_open = False
        await cancel_tasks(*self._tasks)

    async def _serve_request(self, request: ServiceRequest, process: PluginProcess) -> None:
        given = partial(ServiceResponse, request.id, request.number)
        try:
            if isinstance(request.what, ModelQuestion):
                await self._call.ask(request.what, lambda piece: process.send(given(piece)))
                process.send(given("", is_last=True))
            else:
                process.send(given(await self._call.store(*request.what), is_last=True))
        except ToolError as error:
            process.send(given(str(error), is_last=True, is_error=True))
        except Exception as error:
            logger.warning("A request of %s failed with %s", self._call.step_id, describe_without_message(error))
            process.send(given(f"The tool failed with {type(error).__name__}.", is_last=True, is_error=True))


def _value(ended: CallEnded) -> Any:
    if ended.tool_error_message is not None:
        raise ToolError(ended.tool_error_message)
    if ended.error:
        raise PluginFailed(ended.error, ended.stack)
    return json.loads(ended.json)
