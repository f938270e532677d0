"""The embedded NATS server, which holds the log."""

import json
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from minutebook_cli.private_files import write_private
from minutebook_cli.programs.nats import nats_program
from minutebook_cli.servers.base import EmbeddedServer, Process
from minutebook_cli.servers.credentials import USER, load_credentials
from minutebook_cli.servers.ports import LOOPBACK, address, reachable
from minutebook_settings import NatsSettings

_LOGIN = {"url", "user", "password", "token", "credentials", "tls_ca", "tls_cert", "tls_key", "tls_hostname"}
# Left unset, the limit is 75% of the space that is free at each start, and the log itself counts against it.
_NO_LIMIT = 2**50


class NatsServer(EmbeddedServer):
    role = "nats"

    def __init__(self, folder: Path, wanted: NatsSettings) -> None:
        super().__init__(folder)
        self._program = nats_program()
        access = load_credentials(folder)
        self.host, self.port = LOOPBACK, access.port
        self.config: dict[str, Any] = {
            "listen": address(self.host, self.port),
            "authorization": {"user": USER, "password": access.password, "timeout": 10},
            "jetstream": {
                "store_dir": ".",
                "sync_interval": "always" if wanted.sync_always else "2m",
                "max_file_store": _NO_LIMIT,
            },
        }
        url = f"nats://{address(self.host, self.port)}"
        kept = wanted.model_dump(exclude=_LOGIN)
        self.settings = NatsSettings(url=(url,), user=USER, password=access.password, **kept)

    def spawn(self) -> Process:
        write_private(self.folder / "nats.conf", json.dumps(self.config, ensure_ascii=False, indent=2))
        with _batch_scheduling():
            return self._spawn([self._program, "--config", "nats.conf"], cwd=self.folder)

    def answers(self) -> bool:
        try:
            with socket.create_connection((reachable(self.host), self.port), timeout=1) as connection:
                return connection.recv(4096).startswith(b"INFO")
        except OSError:
            return False


@contextmanager
def _batch_scheduling() -> Iterator[None]:
    """Starts processes with batch scheduling, so that they do not preempt whoever wakes them. This saves CPU time."""
    with ExitStack() as restore:
        if sys.platform == "linux":
            with suppress(OSError):
                if os.sched_getscheduler(0) == os.SCHED_OTHER:
                    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
                    restore.callback(os.sched_setscheduler, 0, os.SCHED_OTHER, os.sched_param(0))
        yield
