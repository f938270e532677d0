"""The `[seals]` table."""

from pathlib import Path
from typing import Annotated, TypeAlias

from pydantic import Field

from minutebook_settings.fields import ONE_OR_MORE, Table, matching

PublicKey: TypeAlias = Annotated[str, matching(r"\s*[0-9a-fA-F]{64}\s*", "must be a public key, of 64 hex digits")]


class SealSettings(Table):
    """A seal is a signature over the log so far. It lets `minutebook verify` detect later changes."""

    interval: float = Field(60, gt=0)
    """The time between seals."""
    key_file: Path = Path("signing.key")
    """The private signing key, in PEM. A relative path starts at the data folder."""
    former_keys: Annotated[tuple[PublicKey, ...], ONE_OR_MORE] = ()
    """The public keys, in hex, that made earlier seals and are still trusted."""
    copy_to: Path | None = None
    """A file to which the projector appends each seal, such as one on append-only storage. A relative path starts at
    the data folder."""
