"""Open WebUI's chat API."""

from litestar import Router

from minutebook_gateway.openwebui import about
from minutebook_gateway.openwebui.errors import error_response

__all__ = ["error_response", "router"]

router = Router("/api", route_handlers=[about.router], include_in_schema=False)
