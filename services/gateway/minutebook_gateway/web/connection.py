"""uvicorn's HTTP connection, with the limits that it lacks: on a request's headers, and on how slowly it may come.

All that the gateway uses of uvicorn's undocumented parts is here, so uvicorn's version is capped.
"""

import asyncio
import http
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn, TypeAlias, cast

from pydantic_core import to_json
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.server import Server

from minutebook_events.base import JsonObject
from minutebook_events.errors import Code, Problem
from minutebook_gateway.web.telemetry import new_request_id
from minutebook_runtime.telemetry import metrics

LARGEST_HEAD = 64 * 1024
SLOWEST_BODY = 2048  # Bytes a second.

_TICK = 0.25
_LINGER = 1.0
_MOST_PIPELINED = 64

ErrorFormatter: TypeAlias = Callable[[str, bool, Problem], JsonObject]
"""Is given the path, and whether the client is Anthropic's."""


class LimitedHttpProtocol(HttpToolsProtocol):
    """`_time_left` is how many more seconds the client may keep us waiting: infinite while we wait for nothing."""

    def __init__(self, *, timeout: float, wording: ErrorFormatter, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._timeout = self._time_left = timeout
        self._format_error, self.url = wording, b""
        self._framing = 0
        self._in_head = self._in_body = self._refused = False

    def data_received(self, data: bytes) -> None:
        if self._refused:
            return
        if self._time_left == math.inf:
            self._time_left = self._timeout
        self._framing += len(data)  # The parser holds a header, or a trailer, until it ends.
        super().data_received(data)
        if self._framing > LARGEST_HEAD:
            self._refuse_head()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._in_head, self._time_left = True, self._timeout

    def on_headers_complete(self) -> None:
        if self._framing > LARGEST_HEAD and self._size_of_head() > LARGEST_HEAD:
            self._refuse_head()
        if self._refused or len(self.pipeline) >= _MOST_PIPELINED:
            raise ValueError  # Stops the parser.
        super().on_headers_complete()
        # No bytes follow these heads at once, so the connection's next answer, or its end, could overtake them.
        has_lone_head = self.scope["method"] == "HEAD" or self.expect_100_continue
        if self.cycle and self.cycle.scope is self.scope and not has_lone_head:  # A request for a socket has no cycle.
            self.cycle.transport = cast(asyncio.Transport, _HeadJoiner(self.transport))
        self._in_head, self._in_body, self._framing, self._time_left = False, True, 0, self._timeout

    def on_body(self, body: bytes) -> None:
        super().on_body(body)
        self._framing = 0
        if not self._is_answered:  # The rest of a body that has been refused buys no time.
            self._time_left = min(self._time_left + len(body) / SLOWEST_BODY, self._timeout)

    def on_message_complete(self) -> None:
        super().on_message_complete()
        # uvicorn does not time a connection out whose request ended after its answer.
        self._time_left = self.timeout_keep_alive if self._is_answered else math.inf
        self._in_body, self._framing = False, 0

    def send_400_response(self, msg: str) -> None:
        self._refuse(400, "invalid_request", "The request is not valid HTTP.")

    def tick(self) -> None:
        if self._time_left == math.inf or (self._is_our_turn and not self._refused):
            return
        self._time_left -= _TICK
        if self._time_left > 0:
            return
        if self._refused or not (self._in_head or self._in_body):
            self.transport.close()
        elif self._in_head:
            self._refuse(408, "invalid_request", f"The headers did not arrive within {self._timeout:g} seconds.")
        else:
            pace = f"{SLOWEST_BODY:,} bytes a second, with no pause of {self._timeout:g} seconds"
            self._refuse(408, "invalid_request", f"The body came too slowly. Send at least {pace}.")

    @property
    def _is_answered(self) -> bool:
        return self.cycle is not None and self.cycle.response_complete

    @property
    def _is_our_turn(self) -> bool:
        if self.cycle is None or self.cycle.response_complete:
            return False
        return not self._in_body or self.flow.read_paused or self.cycle.waiting_for_100_continue

    def _size_of_head(self) -> int:
        return len(self.url) + sum(len(name) + len(value) + 4 for name, value in self.headers)

    def _refuse_head(self) -> None:
        self._refuse(431, "request_too_large", f"The address and headers are over {LARGEST_HEAD // 1024} KiB.")

    def _refuse(self, status: int, code: Code, message: str) -> None:
        """Sends an error, then reads briefly: closing with unread bytes would reset the connection and lose it."""
        if self._refused:
            return
        self._refused, self._time_left = True, _LINGER
        if self.cycle and (self.pipeline or self.cycle.response_started if self._in_body else not self._is_answered):
            self.transport.close()  # Another answer has been given, or is due first.
            return
        metrics.ERRORS.labels("request", code).inc()
        self.transport.write(self._answer(status, Problem(code=code, message=message)))
        self.transport.write_eof()
        self.flow.resume_reading()
        if self._in_body:
            self.scope["state"]["cut_off"], self.cycle.disconnected = status, True
            self.cycle.waiting_for_100_continue = False
            self.cycle.message_event.set()

    def _answer(self, status: int, problem: Problem) -> bytes:
        is_anthropic = any(name == b"anthropic-version" for name, _ in self.headers or ())
        body = to_json(self._format_error(self.url[:100].decode("latin-1"), is_anthropic, problem))
        request_id = (self._in_body and self.scope["state"].get("request_id")) or new_request_id()
        head = (
            f"HTTP/1.1 {status} {http.HTTPStatus(status).phrase}\r\nconnection: close\r\nx-request-id: {request_id}\r\n"
            f"content-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n"
        )
        return head.encode() + body


class _HeadJoiner:
    """Sends an answer's head in one write with its first bytes. Two writes would wake the client twice."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self.is_closing = transport, transport.is_closing
        self._head: bytes | None = None

    def write(self, data: bytes) -> None:
        if self._head is None:
            self._head = data
            asyncio.get_running_loop().call_soon(self._flush)
        elif self._head:
            self._flush(data)
        else:
            self._transport.write(data)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self, *body: bytes) -> None:
        head, self._head = self._head, b""
        if head and not self._transport.is_closing():
            self._transport.writelines((head, *body))


class HttpServer(Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # `Shutdown` handles the signals.

    @property
    def request_tasks(self) -> set[asyncio.Task[None]]:
        return self.server_state.tasks

    async def enforce_timeouts(self) -> NoReturn:
        """One timer serves every connection. It counts ticks, so a stall of the gateway is no client's fault."""
        while True:
            await asyncio.sleep(_TICK)
            for connection in list(self.server_state.connections):
                if isinstance(connection, LimitedHttpProtocol):
                    connection.tick()
