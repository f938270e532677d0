"""Access tokens for Vertex, from Google's Application Default Credentials."""

import asyncio
from typing import Any

from minutebook_events.errors import Refusal
from minutebook_formats.upstream.failures import TransientFailure
from minutebook_formats.upstream.target import Target
from minutebook_settings import UpstreamModel
from minutebook_worker.engines.upstream.credentials.base import Credentials, missing_extra

_SCOPE = "https://www.googleapis.com/auth/cloud-platform"


class GoogleCredentials(Credentials):
    _found: Any = None

    def __init__(self, name: str, model: UpstreamModel) -> None:
        super().__init__(name, model)
        try:
            from google.auth.transport.requests import Request
        except ImportError:
            raise missing_extra(name, "Vertex", "vertex") from None
        self._transport, self._renewing = Request(), asyncio.Lock()

    async def headers(self, target: Target, url: str, body: bytes, given: dict[str, str]) -> dict[str, str]:
        async with self._renewing:
            if not (self._found and self._found.valid):
                await asyncio.to_thread(self._renew)
        proof: dict[str, str] = {}
        self._found.apply(proof)
        return await super().headers(target, url, body, given | proof)

    def _renew(self) -> None:
        from google.auth import default
        from google.auth.exceptions import GoogleAuthError, TransportError

        try:
            self._found = self._found or default(scopes=[_SCOPE])[0]
            self._found.refresh(self._transport)
        except GoogleAuthError as error:
            said = f"The worker cannot get a token from Google: {error}"
            if isinstance(error, TransportError) or error.retryable:
                raise TransientFailure("upstream_error", said) from None
            raise Refusal("upstream_refused", said) from None
        self.secrets.append(self._found.token)
