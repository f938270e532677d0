"""A request, as every door sees it: its caller, its JSON, and the ids that it may use."""

import json
from collections.abc import AsyncGenerator, Callable
from functools import partial
from typing import Any, TypeVar

from litestar import Request
from litestar.connection import ASGIConnection
from litestar.datastructures import State
from litestar.exceptions import InternalServerException
from litestar.handlers import BaseRouteHandler
from litestar.types import Guard
from pydantic import BaseModel

from minutebook_events.account import AccountRole
from minutebook_events.base import JsonObject
from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal
from minutebook_events.json_text import parse_json
from minutebook_gateway.core.authenticator import Caller
from minutebook_gateway.core.gateway import Gateway
from minutebook_gateway.core.ids import RequestIds
from minutebook_gateway.core.turn_request import KNOWN_IS_CHEAPER_BY
from minutebook_gateway.web.resent_body import cut_up
from minutebook_gateway.web.validation import validated
from minutebook_runtime.concurrency import in_thread_if_large

_T = TypeVar("_T")
_Body = TypeVar("_Body", bound=BaseModel)
_LONGEST_IDEMPOTENCY_KEY = 256
_BYTES_PER_ITEM = 200  # A known item may never have been converted, as when its request was refused.


class GatewayRequest(Request[Caller, str, State]):
    _size_where_new: int | None = None

    @property
    def gateway(self) -> Gateway:
        gateway: Gateway = self.app.state.gateway
        return gateway

    @property
    def actor(self) -> Actor:
        return self.user.actor

    @property
    def user_agent(self) -> str:
        return self.headers.get("user-agent", "")

    async def stream(self) -> AsyncGenerator[bytes]:
        try:
            async for chunk in super().stream():
                yield chunk
        except InternalServerException:
            raise Refusal("invalid_request", "The connection closed before the body ended.") from None

    async def json(self) -> JsonObject:
        return await self.in_thread_if_large(json_object, await self.body())

    async def parsed(self, model: type[_Body]) -> _Body:
        fields = await self.json()
        return await self.in_thread_if_large(validated, model, fields)

    async def parsed_where_new(self, model: type[_Body]) -> _Body:
        """Like `parsed`, for a body whose messages and tools are mostly those of an earlier request."""
        size_if_known = len(body := await self.body()) // KNOWN_IS_CHEAPER_BY
        cutting = partial(cut_up, model, body, self.actor.id, self.gateway.recent_items)
        cut = await in_thread_if_large(size_if_known, cutting)
        if cut and (parsed := await in_thread_if_large(len(cut.new), cut.parsed)):
            self._size_where_new = size_if_known + len(cut.new) + _BYTES_PER_ITEM * cut.item_count
            return parsed
        return await self.parsed(model)

    def query(self, model: type[_Body]) -> _Body:
        return validated(model, dict(self.query_params))

    async def in_thread_if_large(self, work: Callable[..., _T], *arguments: Any) -> _T:
        return await in_thread_if_large(len(await self.body()), work, *arguments)

    async def in_thread_if_much_is_new(self, work: Callable[..., _T], *arguments: Any) -> _T:
        """For work whose results stay with the items that `parsed_where_new` knows."""
        return await in_thread_if_large(self._size_where_new or len(await self.body()), work, *arguments)

    async def ids(self) -> RequestIds:
        """An `Idempotency-Key` belongs to one account and one path."""
        if not (key := self.headers.get("idempotency-key")):
            return RequestIds()
        if len(key) > _LONGEST_IDEMPOTENCY_KEY:
            raise Refusal("invalid_request", f"Idempotency-Key is over {_LONGEST_IDEMPOTENCY_KEY} characters long.")
        body = json.dumps(await self.json() if await self.body() else None, sort_keys=True).encode()
        return RequestIds.from_key(self.gateway.secret, self.actor.id, self.scope["path"], key, body=body)


def require_role(*roles: AccountRole) -> Guard:
    """A route's guard, which runs before its body is read."""

    async def guard(connection: ASGIConnection[Any, Caller, Any, Any], _: BaseRouteHandler) -> None:
        if connection.scope.get("method") != "OPTIONS":  # Litestar answers that itself, to anyone.
            connection.user.require(*roles)

    return guard


async def require_unconfined(connection: ASGIConnection[Any, Caller, Any, Any], _: BaseRouteHandler) -> None:
    """A guard for a route that shows the whole record, and so is not for an auditor who is confined to groups."""
    if connection.scope.get("method") != "OPTIONS":
        gateway: Gateway = connection.app.state.gateway
        (await gateway.groups.principal_of(connection.user)).require_unconfined()


def json_object(data: bytes | str) -> JsonObject:
    try:
        body = parse_json(data)
    except ValueError as error:
        raise Refusal("invalid_request", f"The body cannot be read as JSON: {error}.") from None
    if not isinstance(body, dict):
        raise Refusal("invalid_request", "The body must be a JSON object.")
    return body
