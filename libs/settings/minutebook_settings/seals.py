"""The `[seals]` table."""

from pathlib import Path
from typing import Annotated, TypeAlias

from pydantic import Field

from minutebook_settings.fields import ONE_OR_MORE, Table, matching

PublicKey: TypeAlias = Annotated[str, matching(r"\s*[0-9a-fA-F]{64}\s*", "must be a public key, of 64 hex digits")]


class SealSettings(Table):
    interval: float = Field(60, gt=0)
    key_file: Path = Path("signing.key")  # Within the data folder, unless it is absolute.
    former_keys: Annotated[tuple[PublicKey, ...], ONE_OR_MORE] = ()
    copy_to: Path | None = None
