"""An MCP server, over stdio or streamable HTTP."""

import json
import logging
import subprocess
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TextIO, cast

from mcp import Client, StdioServerParameters, types
from mcp.client import stdio
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from minutebook_events.base import JsonObject
from minutebook_events.json_text import storable_json
from minutebook_events.tool_progress import PartShown, ToolProgressed
from minutebook_tools.base import RunningCall, ToolError, ToolOutput
from minutebook_tools.toolkits import http_client, image_data
from minutebook_tools.toolkits.common import text_output
from minutebook_tools.toolkits.servers import mcp_stdio_patch
from minutebook_tools.toolkits.servers.base import MAX_TOOLS, ConnectionLost, DeclaredTool, ServerConfig, by_valid_name

# The SDK logs the messages that it cannot read, and those hold content.
for _logger in ("mcp", "client"):
    logging.getLogger(_logger).setLevel(logging.CRITICAL + 1)


@asynccontextmanager
async def connect(config: ServerConfig) -> AsyncIterator["_McpConnection"]:
    async with AsyncExitStack() as stack:
        if config.command:
            program, *arguments = config.command
            environment = config.env | config.passed_env
            process = StdioServerParameters(command=program, args=arguments, env=environment, cwd=config.folder)
            mcp_stdio_patch.install()
            transport = stdio.stdio_client(process, errlog=cast(TextIO, subprocess.DEVNULL))
        else:
            http = await stack.enter_async_context(http_client.new_client(config.headers))
            http.event_hooks["response"].append(http_client.bound_body)
            transport = streamable_http_client(
                config.url, http_client=http, max_sse_event_size=http_client.MAX_BYTES, keep_open_on_network_error=True
            )
        try:
            client = await stack.enter_async_context(Client(transport, cache=None, validate_tool_results=False))
            yield _McpConnection(client, config)
        except* ConnectionClosedError:
            raise ToolError("Its command has ended." if config.command else "It cannot be reached.") from None


class _McpConnection:
    def __init__(self, client: Client, config: ServerConfig) -> None:
        self._client, self._hide = client, config.secrets.redact
        self._tools: dict[str, types.Tool] = {}

    async def tools(self) -> list[DeclaredTool]:
        page = await self._client.list_tools()
        tools = list(page.tools)
        while page.next_cursor and page.tools and len(tools) <= MAX_TOOLS:
            page = await self._client.list_tools(cursor=page.next_cursor)
            tools += page.tools
        self._tools = by_valid_name((tool.name, tool) for tool in tools)
        return [
            DeclaredTool(
                name, self._hide(tool.description or ""), storable_json(tool.input_schema), _is_repeatable(tool)
            )
            for name, tool in self._tools.items()
        ]

    async def call(self, name: str, arguments: JsonObject, running: RunningCall) -> ToolOutput:
        async def on_progress(progress: float, total: float | None, message: str | None) -> None:
            count = f"{progress:g} of {total:g}" if total else f"{progress:g}"
            running.emit(ToolProgressed(text=self._hide(message or count)))

        if name not in self._tools:
            raise ToolError("The server no longer has this tool.")
        await self._check_alive()
        try:
            result = await self._client.call_tool(self._tools[name].name, arguments, progress_callback=on_progress)
        except SessionNotFoundError:
            raise ConnectionLost from None
        except ConnectionClosedError:
            raise ToolError("The server went away during the call, so its outcome is unknown.") from None
        except MCPError as error:
            raise ToolError(f"The server refused the call: {self._hide(error.message)}") from None
        texts = [await _result_text(block, number, running) for number, block in enumerate(result.content)]
        if not texts and result.structured_content is not None:
            texts = [json.dumps(result.structured_content, ensure_ascii=False)]
        return text_output(self._hide("\n".join(texts)), is_error=result.is_error)

    async def _check_alive(self) -> None:
        """Pings the server before a call. A failed call may have run, but a failed ping proves that it did not."""
        try:
            await self._client.session.send_ping()
        except (ConnectionClosedError, SessionNotFoundError):
            raise ConnectionLost from None
        except MCPError:
            pass  # Newer servers have no ping, and saying so shows that they are there.


def _is_repeatable(tool: types.Tool) -> bool:
    return bool(tool.annotations and (tool.annotations.read_only_hint or tool.annotations.idempotent_hint))


async def _result_text(block: types.ContentBlock, number: int, running: RunningCall) -> str:
    match block:
        case types.TextContent(text=text) | types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink():
            return f"{block.name}: {block.uri}"
        case types.ImageContent():
            try:
                running.emit(
                    PartShown(part=await image_data.store_image(image_data.decode_base64(block.data), running, number))
                )
            except ToolError as error:
                return f"[{error}]"
            return "[An image, which the user can see.]"
    return f"[Content of the type {block.type}, which cannot be shown.]"
