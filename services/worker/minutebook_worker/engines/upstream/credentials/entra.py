"""Access tokens for Azure, from Microsoft Entra ID."""

import asyncio
from collections.abc import Callable
from urllib.parse import urlsplit

from minutebook_events.errors import Refusal
from minutebook_formats.upstream.failures import TransientFailure
from minutebook_formats.upstream.target import Target
from minutebook_settings import ConfigError, UpstreamModel
from minutebook_worker.engines.upstream.credentials.base import Credentials, missing_extra

_NATIONAL_CLOUDS = ("us", "cn")


class EntraCredentials(Credentials):
    def __init__(self, name: str, model: UpstreamModel) -> None:
        super().__init__(name, model)
        self._token: Callable[[], str] | None = None
        self._asking = asyncio.Lock()
        if self._own.keys() & {"api-key", "authorization"}:
            return
        try:
            from azure.identity import DefaultAzureCredential, get_bearer_token_provider
        except ImportError:
            raise missing_extra(name, "Azure", "azure") from None
        try:
            self._token = get_bearer_token_provider(DefaultAzureCredential(), _scope(model.upstream[0]))
        except ValueError as error:
            raise ConfigError(f"The model {name!r} cannot use Entra ID: {error}") from None

    async def headers(self, target: Target, url: str, body: bytes, given: dict[str, str]) -> dict[str, str]:
        if self._token:
            async with self._asking:
                given = given | {"authorization": f"Bearer {await asyncio.to_thread(self._current_token)}"}
        return await super().headers(target, url, body, given)

    def _current_token(self) -> str:
        """The library keeps a token until it is about to expire."""
        from azure.core.exceptions import AzureError, ClientAuthenticationError

        assert self._token is not None
        try:
            token = self._token()
        except AzureError as error:
            said = f"The worker cannot get a token from Entra ID: {error}"
            if isinstance(error, ClientAuthenticationError):
                raise Refusal("upstream_refused", said) from None
            raise TransientFailure("upstream_error", said) from None
        if token not in self.secrets:
            self.secrets.append(token)
        return token


def _scope(address: str) -> str:
    ending = (urlsplit(address).hostname or "").rpartition(".azure.")[2]
    return f"https://cognitiveservices.azure.{ending if ending in _NATIONAL_CLOUDS else 'com'}/.default"
