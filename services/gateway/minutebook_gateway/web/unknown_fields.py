"""Refuses what a route would otherwise ignore. It may be a limit, or `dry_run`, that the caller relies on.

A body that a route takes as its `data` is checked where it is parsed, by `BodyValidationPlugin`.
"""

from collections import Counter
from functools import cache
from typing import Any

from litestar.connection import ASGIConnection
from litestar.handlers import BaseRouteHandler
from litestar.params import QueryParameter
from pydantic import BaseModel

from minutebook_events.errors import Refusal
from minutebook_gateway.web.request import GatewayRequest

READS_ITS_BODY = {"reads_its_body": True}
"""An `opt` of the routes that read their body themselves, as for a file."""

_QUERY = "query_model"
_LONGEST_EMPTY_BODY = 1024


def query_of(model: type[BaseModel]) -> dict[str, Any]:
    """An `opt` of a route that reads its whole query into a model."""
    return {_QUERY: model}


async def no_unknown_fields(connection: ASGIConnection[Any, Any, Any, Any], handler: BaseRouteHandler) -> None:
    """A route guard that refuses unknown fields."""
    if not isinstance(connection, GatewayRequest) or connection.method == "OPTIONS":
        return
    takes = _query_fields(handler)
    for name, times in Counter(name for name, _ in connection.query_params.multi_items()).items():
        if name not in takes:
            raise _refusal(name, f"This route takes no such field in its query. It takes: {', '.join(takes) or 'none'}")
        if times > 1 and not takes[name]:
            raise _refusal(name, "It is given more than once")
    if not takes_a_body(handler):
        await _refuse_a_body(connection)


def takes_a_body(handler: BaseRouteHandler) -> bool:
    """A route that lifts the limit on its body's size streams it."""
    is_streamed = getattr(handler, "request_max_body_size", 0) is None
    return is_streamed or "data" in handler.parsed_fn_signature.parameters or "reads_its_body" in handler.opt


@cache
def _query_fields(handler: BaseRouteHandler) -> dict[str, bool]:
    """Returns the allowed query fields, each with whether it may be repeated."""
    if model := handler.opt.get(_QUERY):
        return dict.fromkeys(model.model_fields, False)
    return {
        field.kwarg_definition.name or name: any(each.is_non_string_collection for each in (field, *field.inner_types))
        for name, field in handler.parsed_fn_signature.parameters.items()
        if isinstance(field.kwarg_definition, QueryParameter)
    }


async def _refuse_a_body(request: GatewayRequest) -> None:
    """Refuses a body on a route that takes none, except `{}` and `null`, which clients send for nothing."""
    if "content-length" not in request.headers and "transfer-encoding" not in request.headers:
        return
    body = await request.body()
    if len(body) > _LONGEST_EMPTY_BODY:
        raise Refusal("invalid_request", "This route takes no body.")
    if body.strip() not in (b"", b"null") and (fields := await request.json()):
        raise _refusal(next(iter(fields)), "This route takes no fields in its body")


def _refusal(name: str, why: str) -> Refusal:
    return Refusal("invalid_request", f"{name[:100]}: {why}.", param=name[:100])
