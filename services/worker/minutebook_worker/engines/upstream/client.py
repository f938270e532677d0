"""One streamed request to an upstream, as JSON chunks."""

import asyncio
import json
import time
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass
from typing import Any, Protocol

import aiohttp
from pydantic_core import from_json

from minutebook_events.base import JsonObject
from minutebook_formats.upstream.base import UpstreamApi
from minutebook_formats.upstream.failures import Stalled, connection_failure, from_response
from minutebook_runtime.http_client import tls_context
from minutebook_runtime.telemetry import tracing
from minutebook_worker.engines.upstream.aws_events import AwsEventReader
from minutebook_worker.engines.upstream.ndjson import NdjsonReader
from minutebook_worker.engines.upstream.proxying import proxy_middlewares
from minutebook_worker.engines.upstream.sse import SseReader

ACCEPTED: JsonObject = {"accepted": True}
DONE: JsonObject = {"done": True}

_REQUEST_IDS = ("x-request-id", "request-id", "x-amzn-requestid", "apim-request-id", "mistral-correlation-id")
_CONNECT_TIMEOUT = 10
_LONGEST_ERROR, _LONGEST_FETCH = 2**16, 2**24
_LARGEST_READ = 32 * 1024  # One read may become one delta, which each of its readers holds whole.
_EAGER_READS = 3
_REST_PER_STREAM, _SHORTEST_REST, _LONGEST_REST = 0.001, 0.04, 0.1


class FrameReader(Protocol):
    """Cuts a response's bytes into JSON texts."""

    def feed(self, chunk: bytes) -> list[bytes]: ...

    def finish(self) -> list[bytes]: ...


_FRAME_READERS: dict[str, Callable[[], FrameReader]] = {
    "text/event-stream": SseReader,
    "application/vnd.amazon.eventstream": AwsEventReader,
    "application/x-ndjson": NdjsonReader,
}
"""By content type. One that is not here is taken for server-sent events."""


@dataclass
class Exchange:
    """One request. Its `request_id` is set once the response begins."""

    url: str
    body: bytes
    headers: dict[str, str]
    request_id: str | None = None


class UpstreamClient:
    def __init__(self, silence_timeout: float) -> None:
        self._silence_timeout = silence_timeout
        self._open = 0
        self._session = aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_TIMEOUT, sock_read=silence_timeout),
            # Shorter than uvicorn's five seconds, so that we never write to a connection as it is being closed.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4, ssl=tls_context()),
            middlewares=proxy_middlewares(),
            cookie_jar=aiohttp.DummyCookieJar(),
            trust_env=False,
        )

    async def close(self) -> None:
        await self._session.close()

    async def chunks(self, exchange: Exchange, api: UpstreamApi) -> AsyncGenerator[JsonObject]:
        """A stream begins with ACCEPTED and, if it ends properly, ends with DONE."""
        headers = exchange.headers | tracing.headers()
        self._open += 1
        try:
            async with asyncio.timeout(self._silence_timeout):  # A server can also fail to read what it is sent.
                response = await self._session.post(
                    exchange.url, data=exchange.body, headers=headers, allow_redirects=False
                )
            async with response:
                exchange.request_id = next(filter(None, map(response.headers.get, _REQUEST_IDS)), None)
                if response.status != 200:
                    async with asyncio.timeout(self._silence_timeout):
                        raise from_response(response.status, response.headers, await _body(response, _LONGEST_ERROR))
                if response.content_type == "application/json":
                    yield _chunk(await self._whole(response))
                    yield DONE
                    return
                yield ACCEPTED
                events = _FRAME_READERS.get(response.content_type, SseReader)()
                reads, last_output = 0, time.monotonic()
                while data := await response.content.read(_LARGEST_READ):
                    has_output = False
                    for chunk in api.coalesce(map(_chunk, events.feed(data))):
                        has_output = has_output or api.is_output(chunk)
                        yield chunk
                    last_output = time.monotonic() if has_output else self._unless_stalled(last_output)
                    if (reads := reads + 1) > _EAGER_READS and len(data) < _LARGEST_READ:
                        await self._rest(response)
                for event in events.finish():
                    yield _chunk(event)
        except aiohttp.ClientHttpProxyError as error:
            raise connection_failure(f"cannot be reached (the proxy answered {error.status})") from None
        except aiohttp.ClientProxyConnectionError:
            raise connection_failure("cannot be reached (the proxy does not answer)") from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise connection_failure(f"cannot be reached ({type(error.__cause__ or error).__name__})") from None
        except TimeoutError:
            raise connection_failure(f"was silent for {self._silence_timeout:g} s") from None
        except (aiohttp.ClientError, OSError) as error:
            raise connection_failure(f"broke the connection ({type(error).__name__})") from None
        finally:
            self._open -= 1

    async def fetch(self, url: str, body: bytes, headers: dict[str, str], max_wait: float) -> Any:
        """A short exchange, which is a GET if there is no body. Returns None for an answer that is not JSON."""
        method = "POST" if body else "GET"
        try:
            async with (
                asyncio.timeout(max_wait),
                self._session.request(
                    method, url, data=body or None, headers=headers, allow_redirects=False
                ) as response,
            ):
                answer = await _body(response, _LONGEST_FETCH)
        except TimeoutError:
            raise connection_failure(f"did not answer within {max_wait:g} s") from None
        except (aiohttp.ClientError, OSError) as error:
            raise connection_failure(f"cannot be reached ({type(error.__cause__ or error).__name__})") from None
        if response.status != 200:
            raise from_response(response.status, response.headers, answer)
        return _parse_leniently(answer)

    async def _whole(self, response: aiohttp.ClientResponse) -> bytes:
        """Some servers keep an answer that is not streamed alive with blank lines."""
        pieces, last_output = [], time.monotonic()
        while data := await response.content.readany():
            pieces.append(data)
            last_output = self._unless_stalled(last_output) if data.isspace() else time.monotonic()
        return b"".join(pieces)

    def _unless_stalled(self, last_output: float) -> float:
        if time.monotonic() - last_output > self._silence_timeout:
            raise Stalled(self._silence_timeout)
        return last_output

    async def _rest(self, response: aiohttp.ClientResponse) -> None:
        """Among many streams, lets tokens gather in the socket: ten in one read cost little more than one.

        Not under TLS, where uvloop reads on regardless, and drops what it holds if the server then hangs up.
        """
        seconds = min(self._open * _REST_PER_STREAM, _LONGEST_REST)
        transport = response.connection and response.connection.transport
        if seconds >= _SHORTEST_REST and transport and response.url.scheme == "http":
            transport.pause_reading()
            try:
                await asyncio.sleep(seconds)
            finally:
                transport.resume_reading()


def _chunk(data: bytes) -> JsonObject:
    if data.strip() == b"[DONE]":
        return DONE
    try:
        chunk: Any = from_json(data)
    except ValueError:
        chunk = _parse_leniently(data)
    if not isinstance(chunk, dict):
        raise connection_failure("sent something that is not a JSON object")
    return chunk


def _parse_leniently(data: bytes) -> Any:
    """Some servers send bare control characters, half a surrogate pair, or broken UTF-8."""
    try:
        return json.loads(data.decode("utf-8-sig", "replace"), strict=False)
    except (ValueError, RecursionError):
        return None


async def _body(response: aiohttp.ClientResponse, most: int) -> bytes:
    body = bytearray()
    while len(body) < most and (more := await response.content.read(most)):
        body += more
    return bytes(body)
