"""Guards every route that does not opt out, before its body is read and for as long as its answer lasts."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import unquote

from litestar.connection import ASGIConnection
from litestar.datastructures import Headers
from litestar.middleware import AbstractAuthenticationMiddleware, AuthenticationResult
from litestar.types import ASGIApp, Message, Receive, Scope, Send

from minutebook_events.errors import Refusal
from minutebook_gateway.core.authenticator import Caller
from minutebook_gateway.core.gateway import Gateway
from minutebook_gateway.web.budget_warning import with_budget_warning
from minutebook_gateway.web.refusals import note_refusal

OPEN = {"exclude_from_auth": True}
OPEN_TO_PENDING = {"open_to_pending": True}
LARGEST_OPEN_BODY = 2**20

_BACKGROUND = "x-minutebook-background"
_LONGEST_PERSON = 256
_POLICY_VIOLATION = 1008


class AuthenticationMiddleware(AbstractAuthenticationMiddleware):
    def __init__(self, app: ASGIApp, exclude: str) -> None:
        super().__init__(partial(_answer_while_allowed, app), exclude=exclude)

    async def authenticate_request(self, connection: ASGIConnection[Any, Any, Any, Any]) -> AuthenticationResult:
        try:
            return await self._authenticate(connection)
        except Refusal as refusal:
            if "method" not in connection.scope:  # A socket's refusal reaches no door's error handler.
                note_refusal(connection, refusal)
            raise

    async def _authenticate(self, connection: ASGIConnection[Any, Any, Any, Any]) -> AuthenticationResult:
        scheme, _, token = connection.headers.get("authorization", "").partition(" ")
        key = _as_text(connection.headers.get("x-api-key") or (token if scheme.lower() == "bearer" else "")).strip()
        user_agent, is_background = connection.headers.get("user-agent", ""), _BACKGROUND in connection.headers
        caller = await _gateway(connection.scope).authenticator.caller(key, user_agent, is_background=is_background)
        connection.scope["state"]["caller"] = caller
        if caller.door and connection.scope["path"].split("/")[1] != caller.door:
            raise Refusal("forbidden", f"This token works only on /{caller.door}.")
        if caller.role == "pending" and not OPEN_TO_PENDING.keys() <= connection.route_handler.opt.keys():
            raise Refusal("forbidden", "This account is waiting for an admin to give it a role.")
        return AuthenticationResult(user=_with_person(caller, connection.headers), auth=key)


async def _answer_while_allowed(app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
    """Runs the request, and ends it if its caller loses access. An open route has no caller in the scope."""
    if (caller := scope.get("user")) is None:
        return await app(scope, receive, send)
    gateway, actor = _gateway(scope), caller.actor
    if scope.get("method") == "POST":
        send = with_budget_warning(send, gateway.quotas, actor)
    answer, request = _ResponseTracker(send), asyncio.timeout(None)
    try:
        async with request:
            with gateway.authenticator.watch.over(caller, request), gateway.maker_looks.over_a_request_of(actor):
                await app(scope, receive, answer.send)
    except TimeoutError:
        if not request.expired():
            raise
        await answer.break_off(gateway.authenticator.why_cut_off(caller))


class _ResponseTracker:
    """Tracks how much of a response has been sent, and so how to end it."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self._last: str | None = None

    async def send(self, message: Message) -> None:
        self._last = message["type"]
        await self._send(message)

    async def break_off(self, refusal: Refusal) -> None:
        if self._last is None:
            raise refusal
        with suppress(RuntimeError, OSError):  # It had ended, or the client has left.
            if self._last.startswith("websocket"):
                await self._send({"type": "websocket.close", "code": _POLICY_VIOLATION, "reason": str(refusal)})
            else:
                await self._send({"type": "http.response.body", "body": b"", "more_body": False})


def _gateway(scope: Scope) -> Gateway:
    gateway: Gateway = scope["litestar_app"].state.gateway
    return gateway


def _with_person(caller: Caller, headers: Headers) -> Caller:
    values = headers.getall(caller.person_header, []) if caller.person_header else []
    if not values:
        return caller
    if len(set(values)) > 1 or len(person := _decoded(values[0])) > _LONGEST_PERSON:
        message = f"{caller.person_header} must name one person, in at most {_LONGEST_PERSON} characters."
        raise Refusal("invalid_request", message)
    return replace(caller, actor=caller.actor.model_copy(update={"person": person or None}))


def _as_text(header: str) -> str:
    """Some clients send UTF-8, and some Latin-1."""
    with suppress(UnicodeError):
        return header.encode("latin-1").decode()
    return header


def _decoded(value: str) -> str:
    """A proxy may also percent-encode a name."""
    value = _as_text(value)
    with suppress(UnicodeError):
        value = unquote(value, errors="strict")
    return value.strip()
