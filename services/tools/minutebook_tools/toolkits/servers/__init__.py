"""MCP and OpenAPI servers."""
