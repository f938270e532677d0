"""The tools that come with minutebook, and those of MCP and OpenAPI servers."""

from minutebook_tools.kits.kits import Kits

__all__ = ["Kits"]
