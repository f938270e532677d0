"""One of our own services, as a child of `up`."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from minutebook_cli.servers.base import Process
from minutebook_settings import Settings


@dataclass(frozen=True)
class Service:
    role: str
    data: Path
    flags: tuple[str, ...] = ()
    models: tuple[str, ...] = ()

    def spawn(self) -> Process:
        """In a session of its own, so that Ctrl-C reaches only `up`, which stops everything in order."""
        command = [sys.executable, "-P", "-m", "minutebook_cli", self.role, *self.flags]
        command += [f"--model={name}" for name in self.models]
        return subprocess.Popen(command, env=self._environment(), stdin=subprocess.DEVNULL, start_new_session=True)

    def _environment(self) -> dict[str, str]:
        """Its settings come from the stack's file alone, where flags have already overruled these variables."""
        settings = {f"MINUTEBOOK_{name.upper()}" for name in (*Settings.model_fields, "join")}
        kept = {name: value for name, value in os.environ.items() if name.upper().partition("__")[0] not in settings}
        return kept | {"MINUTEBOOK_DATA": str(self.data)}
