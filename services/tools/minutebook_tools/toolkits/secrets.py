"""Credentials: where they come from, and keeping them out of whatever a server says back."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from urllib.parse import quote

from minutebook_settings import ConfigError

_SHORTEST = 4


def env_secret(name: str, setting: str) -> str:
    if not (value := os.environ.get(name, "").strip()):
        raise ConfigError(f"{setting} names the variable {name}, which is not set.")
    return value


def env_header(name: str | None, setting: str) -> str | None:
    if name is None:
        return None
    if not re.fullmatch("[ -~]+", value := env_secret(name, setting)):
        raise ConfigError(f"{setting} names the variable {name}, which must be one line of ASCII.")
    return value


def env_headers(variables: Mapping[str, str], table: str) -> dict[str, str]:
    return {name: env_header(variable, f"{table}.headers_env") or "" for name, variable in variables.items()}


def bearer(key: str | None) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"} if key else {}


class SecretRedactor:
    """Redacts secrets from responses. Servers often quote a key that they reject, and some echo every header."""

    def __init__(self, values: Iterable[str | None]) -> None:
        bare = {re.sub("(?i)^(bearer|basic|token) +", "", value) for value in values if value}
        spellings = {form for value in bare if len(value) >= _SHORTEST for form in _spellings(value)}
        self._spellings = sorted(spellings, key=len, reverse=True)

    def redact(self, text: str) -> str:
        for spelling in self._spellings:
            text = text.replace(spelling, "[hidden]")
        return text


def _spellings(value: str) -> set[str]:
    in_json = json.dumps(value)[1:-1]
    return {value, in_json, in_json.replace("/", "\\/"), quote(value, safe="")}
