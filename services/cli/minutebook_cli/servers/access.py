"""A server's port and password, which outlive its process."""

import secrets
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from minutebook_cli.private import write_private
from minutebook_cli.servers.ports import free_port
from minutebook_settings import ConfigError

USER = "minutebook"
_FILE = "access.json"


class Access(BaseModel):
    port: int = Field(default_factory=free_port)
    password: str = Field(default_factory=lambda: secrets.token_hex(24), repr=False)


def kept_access(folder: Path) -> Access:
    """The same as last time, unless another program has taken the port since."""
    path = folder / _FILE
    try:
        access = Access.model_validate_json(path.read_bytes()) if path.exists() else Access()
    except ValidationError:
        raise ConfigError(f"{path} is damaged. Restore it from a backup.") from None
    access.port = free_port(access.port)
    keep_access(folder, access)
    return access


def keep_access(folder: Path, access: Access) -> None:
    write_private(folder / _FILE, access.model_dump_json())
