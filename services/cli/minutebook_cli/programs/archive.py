"""One program out of a release archive whose checksum is pinned."""

import hashlib
import io
import tarfile
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from rich.console import Console
from rich.progress import wrap_file

from minutebook_cli.programs.cache import FetchError


def unpack_program(url: str, sha256: str, member: str, target: Path) -> None:
    archive = _download(url)
    if hashlib.sha256(archive).hexdigest() != sha256:
        raise FetchError(f"{url} does not have the expected checksum")
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        program = files.extractfile(member)
        assert program is not None
        target.write_bytes(program.read())
    target.chmod(0o755)


def _download(url: str) -> bytes:
    console = Console(stderr=True)
    try:
        with urlopen(url, timeout=10) as response:
            size = int(response.headers.get("Content-Length", 0))
            with wrap_file(response, size, description="Downloading", console=console, transient=True) as body:
                return b"".join(iter(lambda: body.read(2**16), b""))
    except (OSError, HTTPException) as error:
        raise FetchError(f"{url}: {getattr(error, 'reason', error)}") from error
