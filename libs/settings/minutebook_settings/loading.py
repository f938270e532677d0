"""Gathers settings from, in rising order: a running stack, the config file, the environment and flags."""

import json
import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from minutebook_settings.models import LocalModel, UpstreamModel
from minutebook_settings.quotas import Limits
from minutebook_settings.schema import Settings
from minutebook_settings.tools import anchored_plugins

_MODEL_KINDS: dict[str | int, type[BaseModel]] = {"checkpoint": LocalModel, "upstream": UpstreamModel}


class ConfigError(Exception):
    """Something that the operator must fix. Its message is all that they need to see."""


class _Environment(Settings, BaseSettings):
    model_config = SettingsConfigDict(env_prefix="MINUTEBOOK_", env_nested_delimiter="__", env_ignore_empty=True)


def stack_file(data: Path) -> Path:
    """Where `minutebook up` leaves its settings, so that other commands can find and join it."""
    return data / "run" / "settings.json"


def load(*, join: bool = True, **flags: Any) -> Settings:
    """Flags that are None are left out. With `join`, a stack in the data folder supplies what nothing else does."""
    given = _merged(_environment(), {name: value for name, value in flags.items() if value is not None})
    if given.get("config"):
        given = _merged(_read_config(Path(given["config"]).expanduser()), given)
    settings = _validated(given)
    if not join:
        return settings
    if settings.port == 0 and flags.get("port") is None:
        given.pop("port")  # It told the stack to choose one, and the stack knows which it chose.
    return _validated(_merged({"port": settings.port} | _read_stack(settings), given))


def _environment() -> dict[str, Any]:
    try:
        return EnvSettingsSource(_Environment)()
    except SettingsError as error:
        raise ConfigError(f"A MINUTEBOOK_ variable is not valid: {error}.") from None


def _read_config(path: Path) -> dict[str, Any]:
    try:
        raw = path.read_bytes()
        config = tomllib.loads(raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"Cannot read the config file {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        raise ConfigError(f"The config file {path} is not UTF-8, at byte {error.start}.") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"The config file {path} is not valid TOML: {error}.") from None
    if isinstance(models := config.get("models"), dict):
        for table in models.values():
            _anchor_checkpoint(table, path.parent)
    if "plugins" in config:
        config["plugins"] = anchored_plugins(config["plugins"], path.parent)
    _anchor_paths(config, ("data",), path.parent)
    _anchor_paths(config.get("nats"), ("credentials", "tls_ca", "tls_cert", "tls_key"), path.parent)
    return config


def _anchor_paths(table: Any, names: tuple[str, ...], folder: Path) -> None:
    """Every command must find the same files, whatever its working directory."""
    for name in names:
        if isinstance(table, dict) and isinstance(table.get(name), str):
            table[name] = folder / Path(table[name]).expanduser()


def _anchor_checkpoint(table: Any, folder: Path) -> None:
    """A checkpoint folder beside the config file is found from any working directory."""
    if isinstance(table, dict) and isinstance(checkpoint := table.get("checkpoint"), str) and checkpoint:
        path = folder / Path(checkpoint).expanduser()
        if path.is_dir():
            table["checkpoint"] = str(path.absolute())


def _read_stack(settings: Settings) -> dict[str, Any]:
    path = stack_file(settings.data)
    try:
        stack: dict[str, Any] = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError) as error:
        raise ConfigError(f"Cannot read the stack's settings in {path}: {error}.") from None
    # The stack's credentials are not for another server, and its models do not add to a config's.
    replaced = {"data", "config", "nats" if settings.nats.url else "", "models" if settings.models else ""}
    return {name: value for name, value in stack.items() if name not in replaced}


def _merged(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    merged = dict(under)
    for name, value in over.items():
        both_tables = isinstance(value, dict) and isinstance(under.get(name), dict)
        merged[name] = _merged(under[name], value) if both_tables else value
    return merged


def _validated(values: dict[str, Any]) -> Settings:
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        source = f" ({values['config']})" if values.get("config") else ""
        raise ConfigError(f"Bad configuration{source}: {_explain(error.errors()[0])}") from None


def _explain(error: ErrorDetails) -> str:
    *tables, key = place = error["loc"]
    in_model = place[0] == "models" and len(place) > 2
    name = ".".join(str(step) for index, step in enumerate(place) if not (in_model and index == 2))
    if error["type"] == "model_kind":
        return _explain_model(name, error)
    if error["type"] != "extra_forbidden":
        return f"{name}: {error['msg'].removeprefix('Value error, ')}."
    table: Any = _MODEL_KINDS[place[2]] if in_model else Settings
    table = Settings.model_fields[str(tables[0])].annotation if tables and not in_model else table
    table = get_args(table)[1] if get_origin(table) is dict else table
    table = Limits if place[0] == "quotas" and len(place) > 2 else table
    return _unknown(name, str(key), list(table.model_fields)) or (
        f"{name} is not a setting. The settings here are {', '.join(table.model_fields)}."
    )


def _explain_model(name: str, error: ErrorDetails) -> str:
    table = error["input"] if isinstance(error["input"], dict) else {}
    for key, value in table.items():
        if isinstance(value, dict) and key != "extra_body":
            return f'{name}.{key}: a name with a dot needs quotes, as in [models."llama3.1"].'
        known = LocalModel.model_fields | UpstreamModel.model_fields
        if key not in known and (guess := _unknown(f"{name}.{key}", key, list(known))):
            return guess
    return f"{name} {error['msg']}."


def _unknown(name: str, key: str, known: list[str]) -> str | None:
    guesses = get_close_matches(key.lower(), known, n=1)
    return f"{name} is not a setting. Did you mean {guesses[0]}?" if guesses else None
