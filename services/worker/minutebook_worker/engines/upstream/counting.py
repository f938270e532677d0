"""Asks an upstream how many tokens a prompt has."""

import asyncio
from contextlib import aclosing, suppress

from pydantic_core import to_json

from minutebook_events.errors import Refusal
from minutebook_formats.upstream.apis import APIS
from minutebook_formats.upstream.base import Prompt
from minutebook_formats.upstream.target import Target
from minutebook_worker.engines.upstream.client import Exchange, UpstreamClient
from minutebook_worker.engines.upstream.credentials.base import Credentials

_PATIENCE = 20.0


async def count_upstream(
    client: UpstreamClient, credentials: Credentials, address: str, target: Target, prompt: Prompt
) -> int | None:
    """None if it cannot or will not say. Many servers speak an API without its route for counting."""
    api = APIS[target.api]
    with suppress(Refusal, TimeoutError, LookupError, TypeError, ValueError):
        if request := api.count_request(target, prompt):
            url, body = api.url(address, request.path), to_json(request.body)
            async with asyncio.timeout(_PATIENCE):
                given = {"content-type": "application/json", **request.headers}
                exchange = Exchange(url, body, await credentials.headers(target, url, body, given))
                async with aclosing(client.chunks(exchange, api)) as chunks:
                    async for answer in chunks:
                        return api.count_in(answer)
    return None
