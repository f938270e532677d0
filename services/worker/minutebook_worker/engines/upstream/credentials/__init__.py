"""What proves to an upstream that a request is the operator's."""

from collections.abc import Callable

from minutebook_formats.upstream.target import Target
from minutebook_settings import UpstreamModel
from minutebook_worker.engines.upstream.credentials.aws import AwsCredentials
from minutebook_worker.engines.upstream.credentials.base import Credentials
from minutebook_worker.engines.upstream.credentials.entra import EntraCredentials
from minutebook_worker.engines.upstream.credentials.google import GoogleCredentials

_KINDS: dict[str, Callable[[str, UpstreamModel], Credentials]] = {
    "key": Credentials,
    "aws": AwsCredentials,
    "google": GoogleCredentials,
    "entra": EntraCredentials,
}
"""By the name in a provider's row. A vendor's library is imported only when its kind is made."""


def credentials_for(name: str, model: UpstreamModel, target: Target) -> Credentials:
    """Raises ConfigError for what the operator must set or install."""
    has_a_key = model.api_key_env or "authorization" in map(str.lower, model.headers | model.headers_env)
    return _KINDS["key" if has_a_key else target.row.credentials](name, model)
