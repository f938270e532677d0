"""Sends an upstream's requests through the environment's proxy. aiohttp's `trust_env` would look it up for each."""

from functools import cache
from urllib.request import getproxies

from aiohttp import ClientHandlerType, ClientMiddlewareType, ClientRequest, ClientResponse
from yarl import URL

from minutebook_events.errors import Refusal
from minutebook_runtime.http_client import proxy_for
from minutebook_settings import ConfigError


def proxy_middlewares() -> tuple[ClientMiddlewareType, ...]:
    """There are none unless the environment names a proxy."""

    @cache
    def proxy_of(origin: URL) -> URL | None:
        try:
            return URL(proxy) if (proxy := proxy_for(str(origin))) else None
        except ConfigError as error:
            raise Refusal("upstream_refused", f"The model's server cannot be reached. {error}") from None

    async def through_proxy(request: ClientRequest, send: ClientHandlerType) -> ClientResponse:
        request.update_proxy(proxy_of(request.url.origin()), None, None)
        return await send(request)

    return (through_proxy,) if {"http", "https"} & getproxies().keys() else ()
