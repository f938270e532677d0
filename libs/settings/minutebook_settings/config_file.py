"""Reads the config file. Its paths are made absolute, so that every command finds the same files from any folder."""

import tomllib
from pathlib import Path
from typing import Any

from minutebook_settings.errors import ConfigError


def read_config(path: Path) -> dict[str, Any]:
    config, folder = _parsed(path), path.parent
    if isinstance(models := config.get("models"), dict):
        for table in models.values():
            _anchor_checkpoint(table, folder)
    if plugins := config.get("plugins"):
        config["plugins"] = [_plugin(name, folder) for name in (plugins if isinstance(plugins, list) else [plugins])]
    _anchor_paths(config, ("data",), folder)
    _anchor_paths(config.get("nats"), ("credentials", "tls_ca", "tls_cert", "tls_key"), folder)
    return config


def _parsed(path: Path) -> dict[str, Any]:
    try:
        raw = path.read_bytes()
        return tomllib.loads(raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"Cannot read the config file {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        raise ConfigError(f"The config file {path} is not UTF-8, at byte {error.start}.") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"The config file {path} is not valid TOML: {error}.") from None


def _anchor_paths(table: Any, names: tuple[str, ...], folder: Path) -> None:
    for name in names:
        if isinstance(table, dict) and isinstance(table.get(name), str):
            table[name] = folder / Path(table[name]).expanduser()


def _anchor_checkpoint(table: Any, folder: Path) -> None:
    """What is not a folder is a name on the hub."""
    if isinstance(table, dict) and isinstance(checkpoint := table.get("checkpoint"), str) and checkpoint:
        path = folder / Path(checkpoint).expanduser()
        if path.is_dir():
            table["checkpoint"] = str(path.absolute())


def _plugin(name: Any, folder: Path) -> Any:
    """What is not a file is a module's name."""
    if not isinstance(name, str) or not name:
        return name
    path = folder / Path(name).expanduser()
    beside = next((each for each in (path / "__init__.py", Path(f"{path}.py")) if each.is_file()), None)
    return str((beside or path).absolute()) if beside or name.endswith(".py") else name
