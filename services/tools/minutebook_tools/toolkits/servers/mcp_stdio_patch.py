"""Bounds a line of a command's output. The MCP SDK gathers one of any length, and has no setting for that."""

from collections.abc import AsyncIterator
from typing import Any

from mcp.client import stdio

from minutebook_tools.toolkits import http_client

_read_text = vars(stdio)["TextReceiveStream"]


async def _read_bounded_lines(*arguments: Any, **named: Any) -> AsyncIterator[str]:
    """A ConnectionError is what the SDK takes for the end of its server."""
    length = 0
    async for chunk in _read_text(*arguments, **named):
        _, newline, rest = chunk.rpartition("\n")
        if (length := len(rest) + (0 if newline else length)) > http_client.MAX_BYTES:
            raise ConnectionError
        yield chunk


def install() -> None:
    vars(stdio)["TextReceiveStream"] = _read_bounded_lines
