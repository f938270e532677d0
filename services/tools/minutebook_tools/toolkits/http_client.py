"""Requests to a server that the operator or an admin named. None of them ends up at another address."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import httpx2

from minutebook_events.base import JsonObject
from minutebook_events.json_text import parse_json
from minutebook_runtime.http_client import ProxyingTransport
from minutebook_tools.base import ToolError

MAX_BYTES = 32 * 2**20

_MOST_REDIRECTS = 3


def new_client(headers: Mapping[str, str]) -> httpx2.AsyncClient:
    """Makes a client that keeps no cookies, since every user's calls share it. The time limit is the call's own."""
    return httpx2.AsyncClient(
        headers={"user-agent": "minutebook"} | {name.lower(): value for name, value in headers.items()},
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
        timeout=httpx2.Timeout(None, connect=10),
        transport=ProxyingTransport(),
        trust_env=False,
    )


def join_url(base: str, path: str) -> httpx2.URL:
    """Appends an already quoted `path` to `base`, keeping any query that `base` has."""
    url, (path, _, query) = httpx2.URL(base), path.partition("?")
    stem = url.raw_path.decode().partition("?")[0].rstrip("/")
    query = "&".join(filter(None, [url.query.decode(), query]))
    return url.copy_with(path=f"{stem}/{path.lstrip('/')}", query=query.encode() or None)


def is_same_server(one: httpx2.URL, other: httpx2.URL) -> bool:
    return (one.scheme, one.host, one.port) == (other.scheme, other.host, other.port)


@asynccontextmanager
async def open_response(
    client: httpx2.AsyncClient, method: str, url: httpx2.URL, **sent: Any
) -> AsyncIterator[httpx2.Response]:
    """Sends a request.

    A failure is reported only by its type, since its message may quote an address with a key in it.
    """
    try:
        response = await _followed(client, client.build_request(method, url, **sent))
        try:
            yield response
        finally:
            await response.aclose()
    except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
        raise ToolError(f"The server cannot be reached.{why_unreachable(error)}") from None
    except httpx2.InvalidURL:
        raise ToolError("The arguments do not fit in an address.") from None
    except httpx2.HTTPError as error:
        raise ToolError(f"The server's answer broke off ({type(error).__name__}). It may have acted.") from None


def why_unreachable(error: BaseException) -> str:
    """A further sentence, where there is more to say than that nothing answered."""
    if isinstance(error, httpx2.ProxyError):
        return " The proxy refused the connection, or is not an HTTP proxy."
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return " Its certificate is not trusted. SSL_CERT_FILE can name its authority."
    return ""


async def body_of(response: httpx2.Response) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > MAX_BYTES:
            raise ToolError(f"The server's answer is larger than {MAX_BYTES >> 20} MiB.")
    return bytes(body)


async def bound_body(response: httpx2.Response) -> None:
    """An HTTP client hook that limits the size of a body read whole. An event stream limits each event instead."""
    if "text/event-stream" not in response.headers.get("content-type", "").lower():
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _Bounded(response.stream)


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > MAX_BYTES:
                raise httpx2.ReadError(f"The answer is larger than {MAX_BYTES >> 20} MiB.")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


def json_in(body: bytes | str) -> JsonObject:
    try:
        if isinstance(value := parse_json(body), dict):
            return value
    except ValueError:
        pass
    raise ToolError("The server's answer is not a JSON object.")


async def _followed(client: httpx2.AsyncClient, request: httpx2.Request) -> httpx2.Response:
    for _ in range(1 + _MOST_REDIRECTS):
        response = await client.send(request, stream=True)
        if response.next_request is None:
            return response
        await response.aclose()
        if not is_same_server(request.url, response.next_request.url):
            raise ToolError("The server redirected to another address, which is not followed.")
        request = response.next_request
    raise ToolError("The server redirected too many times.")
