"""ChatKit's server protocol."""

from litestar import Router

from minutebook_gateway.doors.chatkit import file_handlers, routes
from minutebook_gateway.doors.chatkit.cors import with_cors

__all__ = ["router", "with_cors"]

router = Router(
    "/chatkit",
    route_handlers=[routes.serve, file_handlers.upload_at_once, file_handlers.upload_declared, file_handlers.read_file],
    include_in_schema=False,
)
