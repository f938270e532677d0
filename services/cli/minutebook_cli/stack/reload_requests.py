"""How `minutebook reload` asks `up`, which alone knows its flags and its environment, and hears the outcome."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from secrets import token_hex

from pydantic import BaseModel

from minutebook_cli.errors import CommandError
from minutebook_cli.private_files import write_private
from minutebook_cli.reloading import ReloadOutcome
from minutebook_cli.stack.process_file import ProcessEntry


class ReloadRequest(BaseModel):
    user: str
    config: Path | None = None


def ask_up(up: ProcessEntry, data: Path, request: ReloadRequest) -> ReloadOutcome:
    asked = data / "run" / f"reload-{token_hex(8)}.request"
    answer = asked.with_suffix(".outcome")
    write_private(asked, request.model_dump_json())
    try:
        while not answer.exists():
            if not up.process():
                raise CommandError("The stack has stopped.")
            time.sleep(0.05)
        return ReloadOutcome.model_validate_json(answer.read_bytes())
    finally:
        asked.unlink(missing_ok=True)
        answer.unlink(missing_ok=True)


def take_requests(data: Path) -> Iterator[tuple[ReloadRequest, Path]]:
    """Yields each request with the path that its outcome is to be written to."""
    for path in (data / "run").glob("reload-*.request"):
        with suppress(FileNotFoundError):  # Whoever asked has given up.
            request = ReloadRequest.model_validate_json(path.read_bytes())
            path.unlink()
            yield request, path.with_suffix(".outcome")
