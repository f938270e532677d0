"""Keeps the first admin's key working after a restore, though a backup holds only its hash.

A restore makes a new key, for the commands. The earlier ones are accepted beside it, until it is itself replaced.
"""

import secrets
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path

ADMIN_KEY, EARLIER_KEYS = "admin.key", "admin.earlier"


def new_admin_key() -> str:
    return f"mb-{secrets.token_hex(24)}"


def accepted_hashes(data: Path, key: str | None) -> list[str]:
    """Returns the accepted keys' hashes. The first is of the key in use: the given one, or else the data folder's."""
    if not (key := key or _text_of(data / ADMIN_KEY).strip()):
        return []
    current, listed = _hash(key), _text_of(data / EARLIER_KEYS).split()
    return listed if listed[:1] == [current] else [current]


def files_that_accept(data: Path, hashes: Sequence[str]) -> dict[Path, bytes]:
    key = new_admin_key()
    return {data / EARLIER_KEYS: as_lines([_hash(key), *hashes]), data / ADMIN_KEY: as_lines([key])}


def as_lines(lines: Sequence[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def _hash(key: str) -> str:
    return sha256(key.encode(errors="replace")).hexdigest()


def _text_of(path: Path) -> str:
    return path.read_text() if path.is_file() else ""
