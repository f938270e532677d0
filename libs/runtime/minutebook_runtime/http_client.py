"""HTTP clients that trust the system's authorities and SSL_CERT_FILE, and use a proxy only when asked to."""

import ssl
from functools import cache
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import httpx2

HTTP_ERRORS = (httpx2.HTTPError, httpx2.InvalidURL)


def async_client(*, proxy: str | None = None) -> httpx2.AsyncClient:
    """Returns a client that follows no redirect and has no time limit: put `asyncio.timeout` around the exchange."""
    return httpx2.AsyncClient(verify=tls_context(), proxy=proxy, trust_env=False, timeout=None)


@cache
def tls_context() -> ssl.SSLContext:
    return ssl.create_default_context()


def proxy_for(url: str) -> str | None:
    """Returns the proxy from HTTPS_PROXY, HTTP_PROXY and NO_PROXY. httpx2's own lookup fails on a SOCKS ALL_PROXY."""
    address = urlsplit(url)
    proxy = getproxies().get(address.scheme)
    if not proxy or proxy_bypass(address.netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
