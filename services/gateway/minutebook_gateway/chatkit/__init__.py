"""ChatKit's server protocol."""

from litestar import Router

from minutebook_gateway.chatkit import files, routes
from minutebook_gateway.chatkit.cors import with_cors

__all__ = ["router", "with_cors"]

router = Router(
    "/chatkit",
    route_handlers=[routes.serve, files.upload_at_once, files.upload_declared, files.read_file],
    include_in_schema=False,
)
