"""One process that runs plug-ins, as the service sees it."""

import asyncio
import logging
import os
import pickle
import signal
import socket
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from tempfile import TemporaryFile
from typing import Any

from minutebook_runtime.concurrency import cancel_tasks
from minutebook_settings import ConfigError, Settings
from minutebook_tools import plugin_protocol
from minutebook_tools.plugin_protocol import (
    CallBegan,
    CallEmitted,
    CallEnded,
    CallScope,
    CallSkipped,
    DeclaredFunction,
    FunctionName,
    Invoke,
    PluginLoading,
    PluginsLoaded,
    ServiceRequest,
)

logger = logging.getLogger(__name__)

_EXIT_TIMEOUT = 1.0


class CallNotBegun(Exception):
    """The call has not run here, and never will."""


class ProcessLost(Exception):
    """The process ended during the call."""


@dataclass(frozen=True)
class Invocation:
    """A call to make. Only the time for which it could run counts towards `limit`."""

    name: FunctionName
    is_async: bool
    arguments: tuple[Any, ...]
    call_scope: CallScope
    limit: asyncio.Timeout
    seconds: float
    listener: Callable[[CallEmitted | ServiceRequest, "PluginProcess"], None]


@dataclass
class _InFlightCall:
    invocation: Invocation
    ended: asyncio.Future[CallEnded | None] = field(default_factory=asyncio.Future)
    began: asyncio.Event = field(default_factory=asyncio.Event)
    is_overdue: bool = False


class PluginProcess:
    """A process that runs plug-ins.

    If a function exceeds its time limit by `max_wait` seconds, the process is retired, and killed once its other calls
    have ended.
    """

    def __init__(self, settings: Settings, max_wait: float, on_change: Callable[[], None]) -> None:
        self._settings, self._grace_period, self._on_change = settings, max_wait, on_change
        self._calls: dict[int, _InFlightCall] = {}
        self._ids, self._loading, self._leave = count(), "", asyncio.Event()
        self._loaded = asyncio.Future[PluginsLoaded]()
        self.is_retired = False
        self.is_blocked = {True: False, False: False}
        """Whether it has failed to begin an async call, or a plain one, and has not caught up since."""
        self.lifetime_task = asyncio.create_task(self._live())

    @property
    def is_idle(self) -> bool:
        return self._loaded.done() and not self._calls

    async def functions(self) -> dict[FunctionName, DeclaredFunction]:
        """Returns the functions once the process has loaded them. Raises ConfigError if it cannot."""
        if (loaded := await asyncio.shield(self._loaded)).fault:
            raise ConfigError(loaded.fault)
        return loaded.functions

    def send(self, message: plugin_protocol.ToHost) -> None:
        if not self._writer.is_closing():
            self._writer.write(plugin_protocol.framed(message))

    def exit_when_idle(self) -> None:
        self.is_retired = True
        self._leave.set()

    async def run(self, invocation: Invocation, *, may_withdraw: bool) -> CallEnded:
        if self.is_retired:
            raise CallNotBegun
        id, now = next(self._ids), asyncio.get_running_loop().time
        call = self._calls[id] = _InFlightCall(invocation)
        deadline = now() + invocation.seconds
        self.send(Invoke(id, invocation.name, invocation.is_async, invocation.arguments, invocation.call_scope))
        try:
            if may_withdraw:
                await self._await_beginning(id, call)
                deadline = now() + invocation.seconds
            invocation.limit.reschedule(deadline)
            ended = await asyncio.shield(call.ended)
        except asyncio.CancelledError:
            self._stop(id, deadline)
            raise
        if ended is None:
            raise ProcessLost if call.began.is_set() else CallNotBegun
        return ended

    async def _await_beginning(self, id: int, call: _InFlightCall) -> None:
        beginning = asyncio.create_task(call.began.wait())
        try:
            either: list[asyncio.Future[Any]] = [beginning, call.ended]
            done, _ = await asyncio.wait(either, timeout=self._grace_period, return_when=asyncio.FIRST_COMPLETED)
        finally:
            beginning.cancel()
        if not done and self._withdrew(id):
            self.is_blocked[call.invocation.is_async] = True
            raise CallNotBegun

    def _withdrew(self, id: int) -> bool:
        if id not in self._calls or not plugin_protocol.claim(self._claims, id):
            return False
        self._forget(id)
        return True

    def _stop(self, id: int, deadline: float) -> None:
        """Stops a cancelled call, which still has the rest of its time limit to end by itself."""
        if id in self._calls and not self._withdrew(id):
            self.send(plugin_protocol.StopCall(id))
            asyncio.get_running_loop().call_at(deadline + self._grace_period, self._give_up_on, id)

    def _give_up_on(self, id: int) -> None:
        if call := self._calls.get(id):
            if not self.is_retired:
                logger.warning(
                    "The plug-in %s %s has not stopped, so the plug-ins are loaded anew.", *call.invocation.name
                )
            call.is_overdue = self.is_retired = True
            self._forget(None)

    def _forget(self, id: int | None) -> None:
        if id is not None:
            self._calls.pop(id, None)
        if self.is_retired and all(call.is_overdue for call in self._calls.values()):
            self.exit_when_idle()
        self._on_change()

    async def _live(self) -> None:
        try:
            async with self._started() as (process, reader):
                reading = asyncio.create_task(self._read_messages(reader))
                reasons = [asyncio.create_task(each) for each in (process.wait(), self._leave.wait(), self._load())]
                try:
                    await asyncio.wait([reading, *reasons], return_when=asyncio.FIRST_COMPLETED)
                    was_asked, self.is_retired = self.is_retired, True
                    with suppress(OSError, RuntimeError):  # It has hung up already.
                        self._writer.write_eof()
                    await asyncio.wait(reasons[:1], timeout=_EXIT_TIMEOUT)
                    _kill(process)
                    await asyncio.wait([reading], timeout=_EXIT_TIMEOUT)  # To learn which calls it had begun.
                    if not was_asked and self._loaded.done() and not self._loaded.result().fault:
                        logger.warning("The plug-ins' process ended with the status %s.", process.returncode)
                finally:
                    await cancel_tasks(reading, *reasons)
        except OSError as error:
            self._fail(f"Cannot run a process for the plug-ins: {error}.")
        finally:
            self.is_retired = True
            self._fail(f"Cannot load the plug-in {self._loading}: it ended its process.")
            for call in self._calls.values():
                call.ended.set_result(None)
            self._calls.clear()
            self._on_change()

    @asynccontextmanager
    async def _started(self) -> AsyncIterator[tuple[asyncio.subprocess.Process, asyncio.StreamReader]]:
        with ExitStack() as kept:
            self._claims = kept.enter_context(TemporaryFile()).fileno()
            (ours, theirs), (watched, held) = socket.socketpair(), os.pipe()
            kept.enter_context(ours)
            kept.callback(os.close, held)
            with theirs, os.fdopen(watched):
                passed = (theirs.fileno(), self._claims, watched)
                command = (sys.executable, "-P", "-u", "-m", "minutebook_tools.plugin_host", *map(str, passed))
                # What a plug-in prints must not mix with what a command such as `doctor --json` does.
                process = await asyncio.create_subprocess_exec(
                    *command, pass_fds=passed, stdin=asyncio.subprocess.DEVNULL, stdout=2, start_new_session=True
                )
            try:
                reader, self._writer = await asyncio.open_unix_connection(sock=ours)
                kept.callback(self._writer.transport.abort)
                yield process, reader
            finally:
                _kill(process)
                await process.wait()

    async def _load(self) -> None:
        """Loads the plug-ins, and returns only if that fails."""
        self.send(plugin_protocol.LoadPlugins(list(self._settings.plugins), sys.path, self._settings.monitoring))
        await asyncio.wait([self._loaded], timeout=(seconds := self._settings.tool_limits.load_timeout))
        what = f"the plug-in {self._loading}" if self._loading else "the plug-ins"
        self._fail(f"Cannot load {what}: importing took over {seconds:g} seconds (tool_limits.load_timeout).")
        if not self._loaded.result().fault:
            await asyncio.Future()

    def _fail(self, fault: str) -> None:
        if not self._loaded.done():
            self.is_retired = True
            self._loaded.set_result(PluginsLoaded({}, fault))

    async def _read_messages(self, reader: asyncio.StreamReader) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                size = plugin_protocol.LENGTH.unpack(await reader.readexactly(plugin_protocol.LENGTH.size))[0]
                self._note(pickle.loads(await reader.readexactly(size)))
                await asyncio.sleep(0)  # A plug-in that floods the pipe must not delay a heartbeat.

    def _note(self, message: plugin_protocol.FromHost) -> None:
        match message:
            case PluginLoading():
                self._loading = message.plugin
            case PluginsLoaded(fault=str(fault)):
                self._fail(fault)
            case PluginsLoaded() if not self._loaded.done():
                self._loaded.set_result(message)
            case CallSkipped():
                self.is_blocked[message.is_async] = False
                self._on_change()
            case CallBegan() if call := self._calls.get(message.id):
                call.began.set()
            case CallEnded() if call := self._calls.get(message.id):
                call.ended.set_result(message)
                self._forget(message.id)
            case CallEmitted() | ServiceRequest() if call := self._calls.get(message.id):
                call.invocation.listener(message, self)


def _kill(process: asyncio.subprocess.Process) -> None:
    """Kills the process, and any process that its plug-ins started."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
