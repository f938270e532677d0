"""`minutebook status`."""

import asyncio
import socket
from typing import Literal

from minutebook_cli.census import Census, Process, Worker, take_census
from minutebook_cli.commands.flags import Config, Data, Json
from minutebook_cli.errors import CommandError
from minutebook_cli.terminal import note, print_json, print_table
from minutebook_settings import load


def status(
    *,
    config: Config = None,
    data: Data = None,
    as_json: Json = False,
    require: Literal["gateway", "worker", "projector", "tools"] | None = None,
) -> None:
    """Show what is running, and each model's queue. Exits with 1 if nothing is.

    Args:
        require: Exit with 1 unless a service of this kind is ready on this host. For health checks.
    """
    settings = load(config=config, data=data)
    census = asyncio.run(take_census(settings))
    if as_json:
        print_json(census)
    elif census.processes:
        _print(census)
    if not census.processes:
        reason = f" {census.problem}" if census.problem and settings.nats.url else ""
        raise CommandError(f"Nothing is running for {settings.data}.{reason}")
    if require and not any(_is_ready_here(process) for process in census.processes if process.role == require):
        raise CommandError(f"No {require} is ready on this host.")


def _is_ready_here(process: Process) -> bool:
    return process.host == socket.gethostname() and process.state == "ready" and not process.fault


def _print(census: Census) -> None:
    print_table(("ROLE", "PID", "HOST", "STATE", "MODEL", "DEVICE", "LOAD"), map(_row, census.processes))
    if census.queues:
        print()
        queues = ((each.model, each.workers, f"{each.running}/{each.slots}", each.waiting) for each in census.queues)
        print_table(("MODEL", "WORKERS", "LOAD", "WAITING"), queues)
    for process in census.processes:
        if process.fault:
            note(f"{process.role} {process.pid}: {process.fault}")
    if census.problem:
        note(f"{census.problem} Only this stack's own processes are listed.")


def _row(process: Process) -> tuple[object, ...]:
    known = (process.role, process.pid, process.host, process.state)
    if not isinstance(process, Worker):
        return (*known, "", "", "")
    others = f" and {len(process.models) - 1} more" if len(process.models) > 1 else ""
    load = f"{process.running}/{process.slots}" if process.slots else None
    return (*known, f"{process.model}{others}", process.device, load)
