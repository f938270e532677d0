"""A real MCP server: over stdio, or over streamable HTTP if it is given a port."""

import os
import sys

from mcp.server.mcpserver import Context, MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("tests")
counted = []


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
async def add(a: int, b: int, context: Context) -> int:
    """Adds two numbers."""
    await context.report_progress(1, 2, "Adding")
    return a + b


@server.tool()
def count(mark: str) -> int:
    counted.append(mark)
    return counted.count(mark)


@server.tool(name="about.me")
def about() -> str:
    return f"{os.getpid()} {os.environ.get('TOOL_KEY')} {os.environ.get('MINUTEBOOK_ADMIN_KEY')}"


@server.tool()
def flood(length: int) -> str:
    return "x" * length


@server.tool()
def die() -> str:
    os._exit(1)


if __name__ == "__main__":
    server.run("streamable-http", port=int(sys.argv[1])) if sys.argv[1:] else server.run()
