"""This host: its disk, its port and its signing key."""

import os
import shutil
from collections.abc import Iterator

from minutebook_cli.doctor.finding import Finding, fault, ok, warning
from minutebook_cli.servers.ports import address, require_free
from minutebook_events.errors import Refusal
from minutebook_integrity.signing import SigningKeyFile
from minutebook_settings import ConfigError, Settings
from minutebook_settings.schema import MIB

_LITTLE_ROOM_MB = 1024


def check_disk(settings: Settings) -> Finding:
    data, floor = settings.data, settings.gateway.min_free_disk_mb
    nearest = next(folder for folder in (data, *data.parents) if os.path.exists(folder))  # noqa: PTH110
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        return fault("disk", f"{nearest} is not a folder that can be written to.", "Choose another with --data.")
    free = shutil.disk_usage(nearest).free // MIB
    detail = f"{free:,} MiB are free for {data}."
    if free < floor:
        return fault("disk", detail, f"Make room: below gateway.min_free_disk_mb ({floor:,}), new work is refused.")
    if free < floor + _LITTLE_ROOM_MB:
        return warning("disk", detail, f"Make room before it falls to {floor:,} MiB, when new work is refused.")
    return ok("disk", detail)


def check_port(settings: Settings) -> Finding:
    """Checks the port on a host with no gateway running. It only warns, since `up` may be given another port."""
    try:
        require_free(settings.host, settings.port, "")
    except ConfigError as error:
        return warning("port", str(error).strip(), "Choose another with --port, or stop the program that has it.")
    return ok("port", f"{address(settings.host, settings.port)} is free.")


def check_signing_key(settings: Settings, sealed_by: str | None, *, seals_elsewhere: bool) -> Iterator[Finding]:
    key_file = SigningKeyFile(settings)
    try:
        public_key, trusted = key_file.public_key, key_file.trusted
    except (Refusal, OSError) as error:
        yield fault("signing key", str(error), "Restore the file from a backup, and let this user read it.")
        return
    if public_key is None and seals_elsewhere:
        yield ok("signing key", "It is not on this host, which runs no projector.")
    elif sealed_by and sealed_by not in trusted:
        detail = f"The record is sealed with the key {sealed_by}, which {key_file.path} does not hold."
        yield fault("signing key", detail, "Copy the file here or, if it is lost, add that key to seals.former_keys.")
    elif public_key is None:
        yield ok("signing key", f"The first seal will make {key_file.path}.")
    elif key_file.path.stat().st_mode & 0o007:
        yield warning("signing key", f"Every user may read {key_file.path}.", "Give it mode 0600.")
    else:
        yield ok("signing key", f"{key_file.path} is sound.")
