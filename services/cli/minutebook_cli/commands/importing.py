"""`minutebook import`."""

import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any, BinaryIO

from cyclopts import Parameter
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TaskProgressColumn, TimeRemainingColumn

from minutebook_cli.commands.flags import Json
from minutebook_cli.commands.remote import LOCAL, Remote
from minutebook_cli.errors import CommandError
from minutebook_cli.terminal import note, print_result

_CHUNK = 256 * 1024


def import_chats(
    file: Annotated[Path, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    owner: str | None = None,
    as_json: Json = False,
    remote: Remote = LOCAL,
) -> None:
    """Import chats that Open WebUI, or minutebook, exported. Running it again adds no duplicates.

    It uses the key in MINUTEBOOK_API_KEY, or else the admin's.

    Args:
        file: A JSON array or JSON Lines, of any size; - for standard input.
        owner: Whose chats they become: an account's name, email or id. Only an admin may say. By default, the key's.
    """
    api = remote.as_user()
    is_piped = str(file) == "-"
    with nullcontext(sys.stdin.buffer) if is_piped else file.open("rb") as source:
        api.upload("/chats/import", [], owner=owner)  # A wrong key or owner is refused before anything is sent.
        with _progress_bar() as bar:
            chunks = _chunks(source, bar, None if is_piped else file.stat().st_size or None)
            report = api.upload("/chats/import", chunks, owner=owner)
    for problem in report["problems"]:
        note(f"Skipped record {problem['record']}{_name(problem)}: {problem['reason']}")
    print_result(report, _summary(report), as_json=as_json)
    if report["skipped"] and not report["imported"] + report["already_there"]:
        raise CommandError(f"{file} holds no chat that can be imported.")


def _progress_bar() -> Progress:
    columns = "Importing", BarColumn(), TaskProgressColumn(), DownloadColumn(), TimeRemainingColumn()
    return Progress(*columns, console=Console(stderr=True), redirect_stdout=False)


def _chunks(source: BinaryIO, bar: Progress, size: int | None) -> Iterator[bytes]:
    """The gateway reads no faster than it stores, so what has been sent is a fair measure."""
    task = bar.add_task("", total=size)
    while chunk := source.read(_CHUNK):
        yield chunk
        bar.advance(task, len(chunk))
    if not bar.tasks[0].completed:
        raise CommandError("The file is empty.")


def _name(problem: dict[str, Any]) -> str:
    names = ", ".join(f"{field} {problem[field]!r}" for field in ("id", "title") if problem[field])
    return f" ({names})" if names else ""


def _summary(report: dict[str, Any]) -> str:
    return "Imported: {imported}. Already there: {already_there}. Skipped: {skipped}.".format(**report)
