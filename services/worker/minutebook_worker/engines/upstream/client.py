"""One streamed request to an upstream, as JSON chunks."""

import asyncio
import json
from collections.abc import AsyncGenerator
from typing import Any

import aiohttp
from pydantic_core import from_json, to_json

from minutebook_events.base import JsonObject
from minutebook_log.telemetry import tracing
from minutebook_worker.engines.upstream.failures import broken, from_response
from minutebook_worker.engines.upstream.joining import joined
from minutebook_worker.engines.upstream.sse import EventReader

ACCEPTED: JsonObject = {"accepted": True}
DONE: JsonObject = {"done": True}

_JSON = {"Content-Type": "application/json"}
_CONNECT_TIMEOUT = 10
_LONGEST_ERROR = 2**16
_EAGER_READS = 3
_REST_PER_STREAM, _SHORTEST_REST, _LONGEST_REST = 0.001, 0.04, 0.1


class Client:
    def __init__(self, api_key: str | None, silence_timeout: float) -> None:
        self._silence_timeout = silence_timeout
        self._open = 0
        self._session = aiohttp.ClientSession(
            headers={"Authorization": f"Bearer {api_key}"} if api_key else {},
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_TIMEOUT, sock_read=silence_timeout),
            # Shorter than uvicorn's five seconds, so that we never write to a connection as it is being closed.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),
            cookie_jar=aiohttp.DummyCookieJar(),
            trust_env=False,
        )

    async def close(self) -> None:
        await self._session.close()

    async def chunks(self, url: str, body: JsonObject) -> AsyncGenerator[JsonObject]:
        """A stream begins with ACCEPTED and, if it ends properly, ends with DONE."""
        headers = _JSON | tracing.headers()
        self._open += 1
        try:
            async with self._session.post(url, data=to_json(body), headers=headers, allow_redirects=False) as response:
                if response.status != 200:
                    raise from_response(response.status, response.headers, await _error_body(response))
                if response.content_type == "application/json":
                    yield _chunk(await response.read())
                    yield DONE
                    return
                yield ACCEPTED
                events, reads = EventReader(), 0
                while data := await response.content.readany():
                    for chunk in joined(map(_chunk, events.feed(data))):
                        yield chunk
                    if (reads := reads + 1) > _EAGER_READS:
                        await self._rest(response)
                for event in events.finish():
                    yield _chunk(event)
        except aiohttp.SocketTimeoutError:
            raise broken(f"was silent for {self._silence_timeout:g} s") from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise broken(f"cannot be reached ({type(error.__cause__ or error).__name__})") from None
        except (aiohttp.ClientError, OSError) as error:
            raise broken(f"broke the connection ({type(error).__name__})") from None
        finally:
            self._open -= 1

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
        chunk = _loosely(data)
    if not isinstance(chunk, dict):
        raise broken("sent something that is not a JSON object")
    return chunk


def _loosely(data: bytes) -> Any:
    """Some servers send bare control characters, half a surrogate pair, or broken UTF-8."""
    try:
        return json.loads(data.decode("utf-8-sig", "replace"), strict=False)
    except (ValueError, RecursionError):
        return None


async def _error_body(response: aiohttp.ClientResponse) -> bytes:
    body = b""
    while len(body) < _LONGEST_ERROR and (more := await response.content.read(_LONGEST_ERROR)):
        body += more
    return body
