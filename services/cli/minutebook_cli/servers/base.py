"""What the embedded servers have in common."""

import signal
import subprocess
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, TypeAlias

Process: TypeAlias = "subprocess.Popen[bytes]"


class EmbeddedServer(ABC):
    """A server that keeps its data and log in one folder, and restarts on the same port with the same password."""

    role: str
    stop_signal = signal.SIGINT  # Postgres takes SIGTERM to mean "once every client has left".

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.log = folder / "server.log"

    @abstractmethod
    def spawn(self) -> Process: ...

    @abstractmethod
    def answers(self) -> bool: ...

    def failure(self) -> str:
        log_text = self.log.read_text(errors="replace") if self.log.exists() else ""
        lines = log_text.strip().splitlines() or ["it said nothing"]
        fatal = [line for line in lines if "FATAL" in line or "[FTL]" in line or "PANIC" in line]
        return f"{(fatal or lines)[-1]} (see {self.log})"

    def _spawn(self, command: list[Any], **options: Any) -> Process:
        if self.log.exists():
            self.log.replace(self.log.with_name("previous.log"))
        with self.log.open("ab") as log:
            return subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True, **options
            )
