"""Tracks this gateway's open requests, so that a stream or a socket ends when its caller loses access."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from minutebook_gateway.core.accounts.caller import Caller

_current: ContextVar[asyncio.Timeout | None] = ContextVar("request", default=None)


class OpenRequests:
    def __init__(self, is_valid: Callable[[Caller], bool]) -> None:
        self._is_valid = is_valid
        self._open: dict[asyncio.Timeout, Caller] = {}

    @contextmanager
    def over(self, caller: Caller, request: asyncio.Timeout) -> Iterator[None]:
        """Watches a request, and times it out as soon as its caller would be refused."""
        self._open[request], token = caller, _current.set(request)
        try:
            yield
        finally:
            self._open.pop(request, None)
            _current.reset(token)

    def exempt_current(self) -> None:
        """Lets the current request finish, so that one which signs out or revokes its own key still gets its answer."""
        if request := _current.get():
            self._open.pop(request, None)

    def close_revoked(self) -> None:
        for request in [request for request, caller in self._open.items() if not self._is_valid(caller)]:
            del self._open[request]
            request.reschedule(0)
