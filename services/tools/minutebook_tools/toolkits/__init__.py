"""The tools that come with minutebook, and those of MCP and OpenAPI servers."""

from minutebook_tools.toolkits.loader import open_toolkits

__all__ = ["open_toolkits"]
