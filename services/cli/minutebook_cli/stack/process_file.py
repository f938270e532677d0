"""The processes that `up` has started, written down for `status`, and for the next `up` after a crash."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil
from pydantic import BaseModel, TypeAdapter, ValidationError

from minutebook_cli.private_files import write_private
from minutebook_cli.processes import is_alive, process_identity
from minutebook_settings.stack_files import identity_of


class ProcessEntry(BaseModel):
    role: str
    pid: int
    birthmark: str | None
    models: tuple[str, ...] = ()

    def process(self) -> psutil.Process | None:
        """Returns the process, or None if it has died, even if its pid has been reused."""
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(self.pid)
            if self.birthmark and process_identity(self.pid) == self.birthmark and is_alive(process):
                return process
        return None


_MEMBERS = TypeAdapter(list[ProcessEntry])


class ProcessFile:
    def __init__(self, data: Path) -> None:
        # A copy of a running stack's folder must not claim that stack's processes, so the name says whose it is.
        self._path = data / "run" / f"processes-{identity_of(data) if data.exists() else 0}.json"

    def write(self, members: Iterable[ProcessEntry]) -> None:
        write_private(self._path, _MEMBERS.dump_json(list(members), indent=2).decode())

    def running(self) -> list[ProcessEntry]:
        try:
            return [member for member in _MEMBERS.validate_json(self._path.read_bytes()) if member.process()]
        except (FileNotFoundError, NotADirectoryError, ValidationError):
            return []
