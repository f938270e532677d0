"""HTTP clients that trust the system's authorities and SSL_CERT_FILE, and follow the proxy variables."""

import ssl
from contextlib import suppress
from functools import cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import httpx2

from minutebook_settings import ConfigError

HTTP_ERRORS = (httpx2.HTTPError, httpx2.InvalidURL)


def async_client() -> httpx2.AsyncClient:
    """Returns a client that follows no redirect and has no time limit: put `asyncio.timeout` around the exchange."""
    return httpx2.AsyncClient(transport=ProxyingTransport(), trust_env=False, timeout=None)


class ProxyingTransport(httpx2.AsyncBaseTransport):
    """Looks up each server's proxy once. httpx2's own lookup fails on a SOCKS ALL_PROXY."""

    def __init__(self) -> None:
        self._by_server: dict[tuple[str, bytes], httpx2.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if (server := (request.url.scheme, request.url.netloc)) not in self._by_server:
            limits, proxy = httpx2.Limits(max_connections=None, keepalive_expiry=2), _httpx_proxy(request.url)
            self._by_server[server] = httpx2.AsyncHTTPTransport(verify=tls_context(), proxy=proxy, limits=limits)
        return await self._by_server[server].handle_async_request(request)

    async def aclose(self) -> None:
        for transport in self._by_server.values():
            await transport.aclose()


@cache
def tls_context() -> ssl.SSLContext:
    return ssl.create_default_context()


def proxy_for(url: str) -> str | None:
    """Returns the proxy from HTTPS_PROXY, HTTP_PROXY and NO_PROXY.

    Plain HTTP to this machine never has one: the proxy would read it, and then look for the server on its own host.
    """
    address, proxies = urlsplit(url), getproxies()
    if not (proxy := proxies.get(address.scheme, "").strip()) or proxy_bypass(address.netloc.rpartition("@")[2]):
        return None
    host = address.hostname or ""
    number = _ip_address(host)
    if address.scheme == "http" and (host == "localhost" or (number and (number.is_loopback or number.is_unspecified))):
        return None
    if number and any(_is_in(number, each) for each in proxies.get("no", "").split(",")):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    with suppress(ValueError):
        if (parts := urlsplit(proxy)).scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return proxy
    raise ConfigError(f"{address.scheme.upper()}_PROXY must be an address such as http://proxy.example.org:3128.")


def _httpx_proxy(url: httpx2.URL) -> httpx2.Proxy | None:
    try:
        proxy = proxy_for(str(url))
    except ConfigError as error:
        raise httpx2.ProxyError(str(error)) from None
    return httpx2.Proxy(proxy, ssl_context=tls_context() if proxy.startswith("https:") else None) if proxy else None


def _ip_address(host: str) -> IPv4Address | IPv6Address | None:
    with suppress(ValueError):
        return ip_address(host)
    return None


def _is_in(number: IPv4Address | IPv6Address, network: str) -> bool:
    with suppress(ValueError):
        return number in ip_network(network.strip(" []"), strict=False)
    return False
