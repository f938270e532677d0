"""The tools that come with minutebook, and those of MCP and OpenAPI servers."""

from minutebook_tools.kits.opening import open_kits

__all__ = ["open_kits"]
