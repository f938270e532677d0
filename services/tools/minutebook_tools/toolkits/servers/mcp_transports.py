"""Opens a client to an MCP server, over stdio, streamable HTTP or the older SSE transport."""

import os
import subprocess
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, TextIO, cast

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client import stdio
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from minutebook_tools.base import ToolError
from minutebook_tools.toolkits import http_client
from minutebook_tools.toolkits.servers import mcp_stdio_patch
from minutebook_tools.toolkits.servers.base import ServerConfig

_NETWORK_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE")
_MAY_SPEAK_SSE = (400, 404, 405)
_SSE_SILENCE = 86_400.0


class McpDialer:
    """It watches the HTTP statuses, which the SDK's errors leave out."""

    def __init__(self, config: ServerConfig) -> None:
        self._config = config
        self._status: int | None = None
        self.has_session = False

    @property
    def denial(self) -> ToolError | None:
        """Set if the server's last answer turned our key away."""
        if self._status in (401, 403):
            return ToolError(f"It answered {self._status}, so it needs a key, or does not accept the one it was given.")
        return None

    @asynccontextmanager
    async def client(self) -> AsyncIterator[Client]:
        async with self._over_stdio() if self._config.command else self._over_http() as client:
            yield client

    def _over_stdio(self) -> Client:
        config, (program, *arguments) = self._config, self._config.command
        network = {name: value for name, value in os.environ.items() if name.upper() in _NETWORK_VARIABLES}
        environment = network | config.env | config.passed_env
        process = StdioServerParameters(command=program, args=arguments, env=environment, cwd=config.folder)
        mcp_stdio_patch.install()
        return _client(stdio.stdio_client(process, errlog=cast(TextIO, subprocess.DEVNULL)))

    @asynccontextmanager
    async def _over_http(self) -> AsyncIterator[Client]:
        url, limit = self._config.url, http_client.MAX_BYTES
        async with AsyncExitStack() as stack:
            http = await stack.enter_async_context(self._http_client())
            transport = streamable_http_client(
                url, http_client=http, max_sse_event_size=limit, keep_open_on_network_error=True
            )
            try:
                client = await stack.enter_async_context(_client(transport))
            except Exception:
                if (status := self._status) is None or status < 400:
                    raise
                client = await self._over_sse(stack, status)
            yield client

    async def _over_sse(self, stack: AsyncExitStack, status: int) -> Client:
        """The specification's way to find an older server is to try this after a POST has been refused."""
        failure = ToolError(f"It answered {status}. Is that the address of its MCP endpoint?")
        if status not in _MAY_SPEAK_SSE:
            raise self.denial or failure
        transport = sse_client(
            self._config.url,
            sse_read_timeout=_SSE_SILENCE,
            httpx_client_factory=self._http_client,
            max_sse_event_size=http_client.MAX_BYTES,
        )
        try:
            return await stack.enter_async_context(_client(transport, mode="legacy"))
        except Exception:
            raise self.denial or failure from None

    def _http_client(self, headers: Any = None, timeout: Any = None, auth: Any = None) -> httpx2.AsyncClient:
        """The SDK passes these three, and our own settings stand in for them."""
        http = http_client.new_client(self._config.headers)
        http.event_hooks["response"] += [http_client.bound_body, self._watch]
        return http

    async def _watch(self, response: httpx2.Response) -> None:
        self.has_session = self.has_session or "mcp-session-id" in response.headers
        if response.request.method == "POST" or (self._status or 0) >= 400:
            self._status = response.status_code


def _client(transport: Any, **options: Any) -> Client:
    return Client(transport, cache=None, validate_tool_results=False, **options)
