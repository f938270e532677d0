"""Reads credentials from the environment."""

import os
import re
from collections.abc import Mapping

from minutebook_settings import ConfigError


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
