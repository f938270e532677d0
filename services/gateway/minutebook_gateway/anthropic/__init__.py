"""Anthropic's Messages API."""

from litestar import Router

from minutebook_gateway.anthropic.routes import count_tokens, create_message
from minutebook_gateway.anthropic.voice import error_body

__all__ = ["error_body", "router"]

router = Router("/v1/messages", route_handlers=[create_message, count_tokens], include_in_schema=False)
