"""The first admin's key: given by the operator, or made once and kept in the data folder."""

from pathlib import Path

from minutebook_cli.private_files import create_private
from minutebook_integrity.admin_keys import ADMIN_KEY, new_admin_key
from minutebook_settings import ConfigError, Settings

_SHORTEST = 16


def key_file(data: Path) -> Path:
    return data / ADMIN_KEY


def find_admin_key(settings: Settings) -> str | None:
    path = key_file(settings.data)
    if settings.admin_key or not path.exists():
        return settings.admin_key
    if len(key := path.read_text().strip()) < _SHORTEST:
        raise ConfigError(f"The key in {path} is shorter than {_SHORTEST} characters. Delete the file for a new one.")
    return key


def with_admin_key(settings: Settings) -> tuple[Settings, bool]:
    """Returns the settings with the admin key, and whether the key was made just now."""
    is_new = not find_admin_key(settings) and create_private(key_file(settings.data), f"{new_admin_key()}\n")
    return settings.model_copy(update={"admin_key": find_admin_key(settings)}), is_new
