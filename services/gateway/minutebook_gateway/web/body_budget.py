"""Bounds the memory of large bodies together. Each request's own limit does not, since there may be any number."""

import asyncio
from collections import Counter
from collections.abc import Awaitable
from typing import Any

from litestar.types import ASGIApp, Receive, ReceiveMessage, Scope, Send
from litestar.utils.scope.state import CONNECTION_STATE_KEY

from minutebook_events.errors import Refusal
from minutebook_settings.schema import MIB, GatewaySettings

LARGE = MIB


def with_bounded_bodies(app: ASGIApp, settings: GatewaySettings) -> ASGIApp:
    largest = settings.max_body_mb * MIB
    room = BodyBudget(max(settings.held_bodies_mb * MIB, 2 * largest), settings.request_timeout)

    def serve(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        for name, value in scope["headers"]:
            if name == b"content-length" and int(value) > LARGE:
                return _BudgetedBody(room, scope, receive, min(int(value), largest)).serve(app, send)
            if name == b"transfer-encoding":
                return _BudgetedBody(room, scope, receive, largest).serve(app, send)
        return app(scope, receive, send)

    return serve


class BodyBudget:
    """The memory allowed for request bodies.

    One account may use half of it, so that its slow uploads keep nobody else out.
    """

    def __init__(self, size: int, max_wait: float) -> None:
        self._size, self._timeout = size, max_wait
        self._held: Counter[str] = Counter()
        self._freed = asyncio.Event()

    async def take(self, account: str, size: int) -> None:
        try:
            async with asyncio.timeout(self._timeout):
                while self._held.total() + size > self._size or 2 * (self._held[account] + size) > self._size:
                    await self._freed.wait()
        except TimeoutError:
            message = f"This gateway holds all the bodies of over {LARGE // MIB} MiB that it can (held_bodies_mb)."
            raise Refusal("queue_full", message, retry_after=5) from None
        self._held[account] += size

    def give_back(self, account: str, size: int) -> None:
        self._held -= Counter({account: size})
        self._freed.set()
        self._freed.clear()


class _BudgetedBody:
    """A body that reserves its largest possible size at once, since partial reservations could deadlock."""

    def __init__(self, room: BodyBudget, scope: Any, receive: Receive, at_most: int) -> None:
        self._room, self._scope, self._receive, self._at_most = room, scope, receive, at_most
        self._account, self._size, self._taken = "", 0, 0

    async def serve(self, app: ASGIApp, send: Send) -> None:
        try:
            await app(self._scope, self._next, send)
        finally:
            self._scope["state"].pop(CONNECTION_STATE_KEY, None)  # Otherwise the idle connection would keep the body.
            self._keep(0)

    async def _next(self) -> ReceiveMessage:
        if (message := await self._receive())["type"] == "http.request":
            self._size += len(message["body"])
            if self._size > LARGE and not self._taken:
                self._account = caller.account_id if (caller := self._scope.get("user")) else ""
                await self._room.take(self._account, self._at_most)
                self._taken = self._at_most
            if not message["more_body"]:
                self._keep(self._size)
        return message

    def _keep(self, size: int) -> None:
        if size < self._taken:
            self._room.give_back(self._account, self._taken - size)
            self._taken = size
