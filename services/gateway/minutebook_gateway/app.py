"""Puts the doors into one application."""

from importlib.metadata import version
from typing import Any

from litestar import Litestar, Request, Response
from litestar.datastructures import State
from litestar.middleware import DefineMiddleware
from litestar.openapi import OpenAPIConfig
from litestar.openapi.plugins import ScalarRenderPlugin
from litestar.openapi.spec import Components, SecurityScheme

from minutebook_events.base import JsonObject
from minutebook_gateway import anthropic, chatkit, health, native, openai, openwebui, responses
from minutebook_gateway.core.gateway import Gateway
from minutebook_gateway.page import routes as page
from minutebook_gateway.web.authentication import Authentication
from minutebook_gateway.web.call import Call
from minutebook_gateway.web.errors import Shape, error_response

_DOCS = "/minutebook/docs"


def create_app(gateway: Gateway) -> Litestar:
    return Litestar(
        route_handlers=[
            health.router,
            native.router,
            page.router,
            openai.router,
            responses.router,
            anthropic.router,
            chatkit.router,
            openwebui.router,
        ],
        state=State({"gateway": gateway}),
        request_class=Call,
        request_max_body_size=gateway.settings.gateway.max_body_mb * 2**20,
        middleware=[DefineMiddleware(Authentication, exclude=f"^{_DOCS}(/|$)")],
        exception_handlers={Exception: _on_error},
        logging_config=None,
        openapi_config=OpenAPIConfig(
            title="minutebook",
            version=version("minutebook"),
            path=_DOCS,
            render_plugins=[ScalarRenderPlugin()],
            use_handler_docstrings=True,
            components=Components(security_schemes={"key": SecurityScheme(type="http", scheme="bearer")}),
            security=[{"key": []}],
        ),
    )


def _on_error(request: Request[Any, Any, Any], error: Exception) -> Response[JsonObject]:
    if f"{request.scope['path']}/".startswith("/api/"):
        return openwebui.error_response(request, error)
    return error_response(request, error, _shape_for(request))


def _shape_for(request: Request[Any, Any, Any]) -> Shape:
    path = request.scope["path"]
    if not path.startswith("/v1"):
        return native.error_body
    is_anthropic = path.startswith("/v1/messages") or "anthropic-version" in request.headers
    return anthropic.error_body if is_anthropic else openai.error_body
