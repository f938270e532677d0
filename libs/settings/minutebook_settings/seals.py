"""The `[seals]` table."""

from pathlib import Path

from pydantic import Field

from minutebook_settings.models import Strings, Table


class SealSettings(Table):
    interval: float = Field(60, gt=0)
    key_file: Path = Path("signing.key")  # Within the data folder, unless it is absolute.
    former_keys: Strings = ()
    copy_to: Path | None = None
