"""Signs requests to Bedrock with whatever credentials the AWS SDK finds."""

import asyncio
import re
from urllib.parse import urlsplit

from minutebook_events.errors import Refusal
from minutebook_formats.upstream.target import Target
from minutebook_settings import UpstreamModel
from minutebook_worker.engines.upstream.credentials.base import Credentials, missing_extra

_HOST = re.compile(r"(?:^|\.)bedrock-(runtime|mantle)(?:-fips)?\.([a-z0-9-]+)\.")


class AwsCredentials(Credentials):
    def __init__(self, name: str, model: UpstreamModel) -> None:
        super().__init__(name, model)
        try:
            from botocore.session import Session
        except ImportError:
            raise missing_extra(name, "Bedrock", "bedrock") from None
        self._session = Session()

    async def headers(self, target: Target, url: str, body: bytes, given: dict[str, str]) -> dict[str, str]:
        """In a thread, because finding or renewing the credentials may take a request of its own."""
        return await asyncio.to_thread(self._signed, url, body, await super().headers(target, url, body, given))

    def _signed(self, url: str, body: bytes, headers: dict[str, str]) -> dict[str, str]:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError, NoRegionError

        host = _HOST.search(urlsplit(url).hostname or "")
        try:
            if not (region := host[2] if host else self._session.get_config_variable("region")):
                raise NoRegionError
            if (found := self._session.get_credentials()) is None:
                raise NoCredentialsError
            frozen = found.get_frozen_credentials()
        except (BotoCoreError, ClientError) as error:
            raise Refusal("upstream_refused", f"The worker cannot sign a request to AWS: {error}") from None
        if frozen.token and frozen.token not in self.secrets:  # AWS quotes the signed headers when it refuses them.
            self.secrets.append(frozen.token)
        request = AWSRequest("POST", url, headers, body)
        SigV4Auth(frozen, "bedrock-mantle" if host and host[1] == "mantle" else "bedrock", region).add_auth(request)
        return {name.lower(): value for name, value in request.headers.items()}
