"""Restart time, memory and latency of `minutebook up` on a record of many chats, each of one turn.

python -m benchmarks.proxies.scale [--chats 1000 100000 1000000] [--keep FOLDER]
"""

import argparse
import asyncio
import statistics
import tempfile
import time
from pathlib import Path

import psutil
import uvloop

from benchmarks.proxies import load, targets
from benchmarks.proxies.footprint import megabytes
from benchmarks.proxies.load import Target
from benchmarks.record import tools
from tests.cli.stack import Stack, kill, until
from tests.support.servers import Nats

EVENTS_IN_A_CHAT = 6
_QUIET_SECONDS = 8


def fill(folder: Path, chats: int) -> None:
    with Stack(folder) as stack:
        with Nats(stack.data / "nats", tools.UNSYNCED) as nats:
            asyncio.run(tools.load(nats.settings, chats * EVENTS_IN_A_CHAT, turns=1, together=100))
        stack.output_of("rebuild")


def measure(folder: Path, direct: Target) -> str:
    began = time.perf_counter()
    with targets.minutebook(folder, direct) as (target, stack):
        figures = {"start, s": time.perf_counter() - began}
        figures["projector busy for, s"] = seconds_until_settled(stack)
        figures["first token, ms"] = uvloop.run(load.first_token_ms(target))
        figures["replies/s"] = uvloop.run(load.replies_per_second(target))
        figures["list, ms"] = median_ms(stack, "/minutebook/chats")
        figures |= {f"{role}, MB": size for role, size in megabytes(stack).items()}
        figures["a reply after kill -9 of NATS, s"] = seconds_without_nats(stack)
    return "; ".join(f"{name}: {figure:,.1f}" for name, figure in figures.items())


def seconds_until_settled(stack: Stack) -> float:
    """A projector that starts checks the whole record in the background, with short pauses."""
    began = busy_at = time.perf_counter()
    projector = psutil.Process(*stack.pids("projector"))
    while time.perf_counter() < busy_at + _QUIET_SECONDS:
        if projector.cpu_percent(interval=1) > 20:
            busy_at = time.perf_counter()
    return busy_at - began


def median_ms(stack: Stack, path: str) -> float:
    return 1000 * statistics.median(
        stack.call("GET", path).raise_for_status().elapsed.total_seconds() for _ in range(30)
    )


def seconds_without_nats(stack: Stack) -> float:
    began, (old,) = time.perf_counter(), stack.pids("nats")
    kill(*(process for process in stack.processes() if process.pid == old))
    until(lambda: set(stack.pids("nats")) - {old})
    stack.ask()
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chats", type=int, nargs="+", default=[1000, 100_000, 1_000_000])
    parser.add_argument("--keep", type=Path, help="where to keep the records, so that another run need not fill them")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, targets.upstream(Path(scratch)) as direct:
        for chats in flags.chats:
            if not (folder := (flags.keep or Path(scratch)) / str(chats)).exists():
                folder.mkdir(parents=True)
                fill(folder, chats)
            print(f"{chats:,} chats. {measure(folder, direct)}", flush=True)


if __name__ == "__main__":
    main()
