"""Short questions to one server, with a model's credentials."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_json

from minutebook_events.base import JsonObject
from minutebook_events.errors import Refusal
from minutebook_formats.upstream.base import server_root, url_under
from minutebook_formats.upstream.failures import TransientFailure
from minutebook_formats.upstream.model_list import ListedModel, listed_models
from minutebook_formats.upstream.target import Target, target_of
from minutebook_settings import UpstreamModel
from minutebook_worker.engines.upstream.client import UpstreamClient
from minutebook_worker.engines.upstream.credentials import credentials_for
from minutebook_worker.engines.upstream.credentials.base import Credentials


@dataclass(frozen=True)
class Server:
    client: UpstreamClient
    credentials: Credentials
    target: Target
    address: str
    max_wait: float = 5.0
    may_load: bool = False
    """Whether a question may make the server load the model."""

    @property
    def models_url(self) -> str:
        return url_under(self.address, self.target.row.models_path or "/models")

    async def models(self) -> list[ListedModel] | None:
        """None if the answer is something else. Raises Refusal for an error."""
        return listed_models(await self._fetch(self.models_url, None))

    async def post(self, path: str, body: JsonObject) -> Any:
        return await self._fetch(url_under(self.address, path), body)

    async def ask(self, path: str, body: JsonObject | None = None) -> Any:
        """Asks outside `/v1`. Returns None for a refusal, and raises TransientFailure for one that may pass."""
        try:
            return await self._fetch(url_under(server_root(self.address), path), body)
        except TransientFailure:
            raise
        except Refusal:
            return None

    async def _fetch(self, url: str, body: JsonObject | None) -> Any:
        data = b"" if body is None else to_json(body)
        given = dict(self.target.row.listing_headers) | ({"content-type": "application/json"} if data else {})
        headers = await self.credentials.headers(self.target, url, data, given)
        return await self.client.fetch(url, data, headers, self.max_wait)


@asynccontextmanager
async def server_at(name: str, model: UpstreamModel, address: str, max_wait: float) -> AsyncIterator[Server]:
    """For a caller that has no engine. Raises ConfigError if the model's credentials are missing."""
    target = target_of(name, model)
    credentials, client = credentials_for(name, model, target), UpstreamClient(max_wait)
    try:
        yield Server(client, credentials, target, address, max_wait)
    finally:
        await client.close()
