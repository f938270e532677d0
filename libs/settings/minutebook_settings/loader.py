"""Gathers settings from, in rising order: a running stack, the config file, the environment and flags."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic.fields import FieldInfo
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from minutebook_settings.config_file import read_config
from minutebook_settings.error_messages import describe_first_error
from minutebook_settings.errors import ConfigError
from minutebook_settings.fields import split_at_commas
from minutebook_settings.schema import Settings
from minutebook_settings.stack_files import has_stack_file, stack_file, trial_file


class _Variables(Settings, BaseSettings):
    model_config = SettingsConfigDict(env_prefix="MINUTEBOOK_", env_nested_delimiter="__", env_ignore_empty=True)


class _Environment(EnvSettingsSource):
    def decode_complex_value(self, field_name: str, field: FieldInfo | None, value: Any) -> Any:
        """A list may be JSON, or have commas between its items."""
        return split_at_commas(value) if field and not value.lstrip().startswith(("[", "{")) else json.loads(value)


def load(*, join: bool = True, trial: str | None = None, **flags: Any) -> Settings:
    """Flags that are None are left out. With `join`, a stack in the data folder supplies what nothing else does.

    `trial` is a reload's id. While the stack has that reload on trial, it supplies the new settings.
    """
    given = _merged(_read_environment(), {name: value for name, value in flags.items() if value is not None})
    if given.get("config"):
        in_file = read_config(Path(given["config"]).expanduser())
        _require_one_archive(in_file.get("archive"), given.get("archive"))
        given = _merged(in_file, given)
    settings = _validated(given)
    if not join:
        return settings
    if settings.port == 0 and flags.get("port") is None:
        given.pop("port")  # It told the stack to choose one, and the stack knows which it chose.
    return _validated(_merged({"port": settings.port} | _read_stack(settings, trial), given))


def _require_one_archive(*tables: Any) -> None:
    """Compose sets the variable, which would otherwise overrule the file's bucket without a word."""
    if len({str(table["url"]) for table in tables if isinstance(table, dict) and "url" in table}) > 1:
        raise ConfigError("archive.url differs between the config file and MINUTEBOOK_ARCHIVE__URL. Make them agree.")


def _read_environment() -> dict[str, Any]:
    try:
        return _Environment(_Variables)()
    except SettingsError as error:
        raise ConfigError(f"A MINUTEBOOK_ variable is not valid JSON: {error}.") from None


def _read_stack(settings: Settings, trial: str | None) -> dict[str, Any]:
    path = stack_file(settings.data)
    try:
        stack: dict[str, Any] = json.loads(_stack_json(settings.data, trial)) if has_stack_file(settings.data) else {}
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError) as error:
        raise ConfigError(f"Cannot read the stack's settings in {path}: {error}.") from None
    # The stack's credentials are not for another server, and its models do not add to a config's.
    replaced = {"data", "config", "nats" if settings.nats.url else "", "models" if settings.models else ""}
    return {name: value for name, value in stack.items() if name not in replaced}


def _stack_json(data: Path, trial: str | None) -> bytes:
    if trial:
        with suppress(FileNotFoundError):  # The trial is over.
            return trial_file(data, trial).read_bytes()
    return stack_file(data).read_bytes()


def _merged(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    merged = dict(under)
    for name, value in over.items():
        both_tables = isinstance(value, dict) and isinstance(under.get(name), dict)
        merged[name] = _merged(under[name], value) if both_tables else value
    return merged


def _validated(values: dict[str, Any]) -> Settings:
    try:
        return Settings.model_validate(values)
    except ValidationError as errors:
        name, mistake = describe_first_error(errors)
    variable = f"MINUTEBOOK_{name.replace('.', '__').upper()}"
    source = variable if os.environ.get(variable) else values.get("config")
    raise ConfigError(f"Bad configuration{f' ({source})' if source else ''}: {mistake}")
