"""What proves to an upstream that a request is the operator's."""

from collections.abc import Callable

from minutebook_formats.upstream.target import Target
from minutebook_settings import UpstreamModel
from minutebook_worker.engines.upstream.credentials.base import Credentials

_KINDS: dict[str, Callable[[str, UpstreamModel], Credentials]] = {
    "key": Credentials,
}
"""By the name in a provider's row. A vendor's library is imported only when its kind is made."""


def credentials_for(name: str, model: UpstreamModel, target: Target) -> Credentials:
    """Raises ConfigError for what the operator must set or install."""
    return _KINDS["key" if model.api_key_env else target.row.credentials](name, model)
