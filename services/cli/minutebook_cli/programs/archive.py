"""One program out of a release archive whose checksum is pinned."""

import hashlib
import io
import tarfile
from pathlib import Path

import httpx2
from rich.console import Console
from rich.progress import Progress

from minutebook_cli.programs.cache import FetchError
from minutebook_runtime.http_client import HTTP_ERRORS, proxy_for, tls_context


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
    archive = bytearray()
    try:
        with (
            httpx2.Client(verify=tls_context(), proxy=proxy_for(url), trust_env=False, timeout=10) as http,
            http.stream("GET", url, headers={"Accept-Encoding": "identity"}, follow_redirects=True) as response,
            Progress(console=Console(stderr=True), transient=True) as progress,
        ):
            if not response.is_success:
                raise FetchError(f"{url}: {response.reason_phrase or response.status_code}")
            task = progress.add_task("Downloading", total=int(response.headers.get("Content-Length", 0)))
            for chunk in response.iter_raw():
                archive += chunk
                progress.advance(task, len(chunk))
    except (*HTTP_ERRORS, ValueError) as error:
        raise FetchError(f"{url}: {error}") from error
    return bytes(archive)
