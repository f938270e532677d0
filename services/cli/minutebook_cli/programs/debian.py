"""Unpacks a Debian package from this machine's own mirror, without root and without touching apt's state."""

import platform
import shutil
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

from minutebook_cli.programs.cache import FetchError

_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


def unpack_debian_package(package: str, suite: str, into: Path) -> None:
    if not (shutil.which("apt-get") and _KEYRING.exists()):
        raise FetchError("Debian: this machine has no apt with Debian's keys")
    failure = FetchError("Debian: apt's sources name no mirror")
    for mirror in _mirrors():
        try:
            with tempfile.TemporaryDirectory() as state:
                return _unpack(package, f"deb [signed-by={_KEYRING}] {mirror} {suite} main\n", Path(state), into)
        except FetchError as error:
            failure = error
    raise failure


def _mirrors() -> list[str]:
    """The sources of the machine's own release, without those for its security updates."""
    targets = _run("apt-get", "indextargets", "--no-release-info", "--format", "$(RELEASE) $(REPO_URI)")
    sources = [line.split() for line in targets.splitlines()]
    own = [url for release, url in sources if release in (_codename(), "stable", "oldstable", "testing", "unstable")]
    return sorted(dict.fromkeys(own), key=lambda url: not urlsplit(url).path.rstrip("/").endswith("debian"))


def _codename() -> str | None:
    return platform.freedesktop_os_release().get("VERSION_CODENAME")


def _unpack(package: str, source: str, state: Path, into: Path) -> None:
    (state / "lists" / "partial").mkdir(parents=True)
    (state / "sources.list").write_text(source)
    (state / "status").touch()
    options = {
        "Dir::Etc::SourceList": state / "sources.list",
        "Dir::Etc::SourceParts": "-",
        "Dir::State::Lists": state / "lists",
        "Dir::State::Status": state / "status",
        "Dir::Cache": state,
        "Acquire::Languages": "none",
    }
    # The machine's update hooks would clean its own package cache and wake its services.
    (state / "apt.conf").write_text("#clear APT::Update;\n")
    apt = ["apt-get", "-c", str(state / "apt.conf"), *(f"--option={name}={value}" for name, value in options.items())]
    _run(*apt, "update")
    _run(*apt, "download", package, cwd=state)
    _run("dpkg", "-x", str(next(state.glob("*.deb"))), str(into))


def _run(*command: str, cwd: Path | None = None) -> str:
    done = subprocess.run(command, capture_output=True, text=True, cwd=cwd)
    if done.returncode:
        raise FetchError(f"Debian: {' '.join(done.stderr.splitlines()[-1:])}")
    return done.stdout
