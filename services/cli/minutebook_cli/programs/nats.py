"""The NATS server."""

import platform
from functools import cache
from pathlib import Path

from minutebook_cli.programs.archive import unpack_program
from minutebook_cli.programs.cache import FetchError, cached
from minutebook_cli.programs.debian import unpack_debian_package
from minutebook_cli.programs.installed import installed, version_of
from minutebook_settings import ConfigError

_OLDEST = (2, 10)  # The first with `sync_interval`.
_RELEASE = "v2.10.29"
_SHA256 = {
    "linux-amd64": "e314da74a83a1d3876db8814c27eb990fe729640fd6452025b441bcede8390da",
    "linux-arm64": "da4b27942ecfb4c5f0c54553d2e7f470ddda9d7581cfe8131b351a0e223ed401",
    "darwin-amd64": "330c9e2f41ba8cc04c5b08c95ff3a1c4e7ff724dd3856039985de2ffe79aa9fc",
    "darwin-arm64": "d7d8277882679d072c12f200c7b7006ee19aece00d2a0d75c3fbf2bf7fbd08ba",
}


@cache
def nats_program() -> Path:
    recent = (program for program in installed("nats-server") if version_of(program) >= _OLDEST)
    return next(recent, None) or cached("nats", _fetch) / "nats-server"


def _fetch(folder: Path) -> None:
    failures = []
    for source in (_from_release, _from_debian):
        try:
            return source(folder)
        except FetchError as error:
            failures.append(str(error))
    raise ConfigError(
        f"Cannot fetch NATS ({'; '.join(failures)}). Put nats-server 2.10 or later on the PATH, or set nats.url."
    )


def _from_release(folder: Path) -> None:
    machine = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
    target = f"{platform.system().lower()}-{machine}"
    if target not in _SHA256:
        raise FetchError(f"no release is pinned for {target}")
    name = f"nats-server-{_RELEASE}-{target}"
    url = f"https://github.com/nats-io/nats-server/releases/download/{_RELEASE}/{name}.tar.gz"
    unpack_program(url, _SHA256[target], f"{name}/nats-server", folder / "nats-server")


def _from_debian(folder: Path) -> None:
    unpack_debian_package("nats-server", "trixie", folder / "debian")
    program = next(folder.glob("debian/usr/*bin/nats-server")).rename(folder / "nats-server")
    if version_of(program) < _OLDEST:
        raise FetchError("Debian: its package does not run on this machine")
