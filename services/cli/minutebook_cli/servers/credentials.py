"""A server's port and password, which outlive its process."""

import secrets
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from minutebook_cli.private_files import make_private_folder, write_private
from minutebook_cli.servers.ports import free_port
from minutebook_settings import ConfigError
from minutebook_settings.stack_files import identity_of

USER = "minutebook"
_FILE = "access.json"


class ServerCredentials(BaseModel):
    port: int = Field(default_factory=free_port)
    password: str = Field(default_factory=lambda: secrets.token_hex(24), repr=False)
    folder: str | None = None


def load_credentials(folder: Path) -> ServerCredentials:
    """Returns the port and password used last time, unless another program has taken the port since.

    A copy of the folder gets a port of its own: on the original's, it would be found by the original's services.
    """
    path = folder / _FILE
    try:
        access = ServerCredentials.model_validate_json(path.read_bytes()) if path.exists() else ServerCredentials()
    except ValidationError:
        raise ConfigError(f"{path} is damaged. Restore it from a backup.") from None
    make_private_folder(folder)
    here = identity_of(folder)
    access.port, access.folder = free_port(access.port if access.folder in (None, here) else None), here
    save_credentials(folder, access)
    return access


def save_credentials(folder: Path, access: ServerCredentials) -> None:
    write_private(folder / _FILE, access.model_dump_json())
