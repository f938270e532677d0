"""Keeps one server connected and its tools known, however often it goes away."""

import asyncio
import logging
from contextlib import AbstractAsyncContextManager, suppress
from functools import partial
from importlib import import_module
from typing import NoReturn

from minutebook_events.base import JsonObject
from minutebook_events.tool_servers import ToolServerStatus
from minutebook_runtime.concurrency import wait_for_event
from minutebook_tools.base import RunningCall, ServerTool, ToolError, Toolkit, ToolOutput
from minutebook_tools.toolkits.servers.base import (
    MAX_TOOLS,
    ConnectionLost,
    DeclaredTool,
    ServerConfig,
    ServerConnection,
)

logger = logging.getLogger(__name__)

_CONNECT_TIMEOUT = 120.0  # A command may have to download its server first.
_FIRST_CONTACT_WAIT = 3.0
_LIST_EVERY = 60.0
_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 30.0


class ServerLink:
    def __init__(self, id: str, config: ServerConfig) -> None:
        self._id, self.config = id, config
        self._declared: list[DeclaredTool] = []
        self._connection: ServerConnection | None = None
        self._problem: str | None = "It has not answered yet."
        self._calls, self._pause = 0, _FIRST_PAUSE
        self._recheck, self._tried = asyncio.Event(), asyncio.Event()
        self._due = asyncio.get_running_loop().time() + _FIRST_CONTACT_WAIT
        self.toolkit = self._toolkit()

    @property
    def contact(self) -> ToolServerStatus:
        return ToolServerStatus(tools=tuple(tool.name for tool in self._declared), problem=self._problem)

    async def keep(self) -> NoReturn:
        while True:
            try:
                await self._hold()
            except Exception as error:
                self._connection = None
                self._settle(self.config.secrets.redact(_cause(error)))
            await wait_for_event(self._recheck, self._pause)
            self._pause = min(2 * self._pause, _LONGEST_PAUSE)

    async def try_again(self) -> None:
        """Waits for an attempt to connect and to list the tools, which may be one that is under way."""
        if self._tried.is_set():
            self._tried.clear()
            self._recheck.set()
        await self._tried.wait()

    async def wait_for_first_contact(self) -> None:
        """Waits for the first attempt, but not long for one that hangs."""
        if not self._tried.is_set() and asyncio.get_running_loop().time() < self._due:
            with suppress(TimeoutError):
                async with asyncio.timeout_at(self._due):
                    await self._tried.wait()

    async def _hold(self) -> NoReturn:
        """Keeps the connection open. The SDK needs one task to open and close it, so calls only borrow it."""
        now, connecting = asyncio.get_running_loop().time, await _connecting(self.config)
        async with asyncio.timeout(_CONNECT_TIMEOUT) as limit, connecting as connection:
            while True:
                self._learn(await connection.tools())
                limit.reschedule(None)
                self._connection, self._pause = connection, _FIRST_PAUSE
                self._settle(None)
                while not await wait_for_event(self._recheck, _LIST_EVERY) and self._calls:
                    pass  # A busy server may be slow to list, and must not be taken for dead.
                limit.reschedule(now() + _CONNECT_TIMEOUT)

    def _learn(self, declared: list[DeclaredTool]) -> None:
        if len(declared) > MAX_TOOLS:
            raise ToolError(f"It has more than {MAX_TOOLS:,} tools.")
        if declared != self._declared:
            self._declared = declared
            self.toolkit = self._toolkit()

    def _settle(self, problem: str | None) -> None:
        if problem and problem != self._problem:
            logger.warning("The tool server %r is not available. %s", self._id, problem)
        self._problem = problem
        self._recheck.clear()
        self._tried.set()

    def _toolkit(self) -> Toolkit:
        config, tools = self.config, tuple(map(self._tool, self._declared))
        return Toolkit(self._id, config.kind, config.name, config.description, tools, config.needs_approval)

    def _tool(self, tool: DeclaredTool) -> ServerTool:
        run = partial(self._call, tool.name)
        return ServerTool(tool.name, tool.description, tool.parameters, run, tool.repeatable, self.config.timeout)

    async def _call(self, name: str, arguments: JsonObject, running: RunningCall) -> ToolOutput:
        self._calls += 1
        try:
            for _ in range(3):
                if self._connection:
                    with suppress(ConnectionLost):
                        return await self._connection.call(name, arguments, running)
                await self.try_again()
            raise ToolError(f"The tool server is not available. {self._problem or ''}".strip())
        finally:
            self._calls -= 1


async def _connecting(config: ServerConfig) -> AbstractAsyncContextManager[ServerConnection]:
    """The MCP SDK takes a second to import, so it is imported only when needed, and not on the loop."""
    module = await asyncio.to_thread(import_module, f"{__package__}.{config.kind}")
    connecting: AbstractAsyncContextManager[ServerConnection] = module.connect(config)
    return connecting


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}."
    return str(error) if isinstance(error, ToolError) else f"It failed with {type(error).__name__}."
