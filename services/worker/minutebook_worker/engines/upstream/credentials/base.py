"""A model's key and its own headers. Credentials that sign each request, or that expire, build on this."""

import os

from minutebook_formats.upstream.apis import APIS
from minutebook_formats.upstream.target import Target, secrets_in
from minutebook_settings import ConfigError, UpstreamModel

_LISTS = {"anthropic-beta"}
"""The operator's values for these headers are added to the request's own."""


class Credentials:
    def __init__(self, name: str, model: UpstreamModel) -> None:
        self._key = _secret(name, "its key", model.api_key_env) if model.api_key_env else None
        secret = {header: _secret(name, f"the header {header}", each) for header, each in model.headers_env.items()}
        self._own = {header.lower(): value for header, value in (model.headers | secret).items()}
        self.secrets = [*filter(None, [self._key]), *secret.values(), *secrets_in(model)]
        """These are taken out of a server's error messages."""

    async def headers(self, target: Target, url: str, body: bytes, given: dict[str, str]) -> dict[str, str]:
        """All of one request's headers, with names in lower case. May raise Refusal, or TransientFailure."""
        own = self._own | {
            name: f"{given[name]},{self._own[name]}" for name in _LISTS & given.keys() & self._own.keys()
        }
        if self._key is None:
            return given | own
        header = (target.row.key_header or APIS[target.api].key_header).lower()
        return given | {header: f"Bearer {self._key}" if header == "authorization" else self._key} | own


def missing_extra(model: str, cloud: str, extra: str) -> ConfigError:
    return ConfigError(
        f"The model {model!r} is on {cloud}, whose own credentials need the extra `{extra}`. Install it from a clone, "
        f'with `pip install --constraint constraints.txt --editable ".[{extra}]"`, or name a key in `api_key_env`.'
    )


def _secret(model: str, what: str, variable: str) -> str:
    if not (value := os.environ.get(variable, "").strip()):
        raise ConfigError(f"The model {model!r} takes {what} from {variable}, which is not set.")
    if not value.isprintable():
        raise ConfigError(f"The model {model!r} takes {what} from {variable}, which is not one line.")
    return value
