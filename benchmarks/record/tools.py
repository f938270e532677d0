"""Time and peak memory of rebuild, verify and export, each run as the real command.

python -m benchmarks.record.tools [--events 100000 1000000] [--turns 4] [--together 20] [--all]
"""

import argparse
import asyncio
import math
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from minutebook_log import Log
from minutebook_settings import NatsSettings
from tests.support.seeded_records import RecordSeeder, chat_entries, encoded
from tests.support.servers import Nats, Postgres

CHATS_AHEAD = 2000
UNSYNCED = {"jetstream": {"store_dir": ".", "max_file_store": 2**50}}  # For loading.


def chats(count: int, turns: int) -> list[tuple[str, bytes, list[bytes]]]:
    ids = (f"chat_{os.urandom(12).hex()}" for _ in range(count))
    return [encoded(f"chat.{id}", chat_entries(id, turns)) for id in ids]


async def load(nats: NatsSettings, events: int, turns: int, together: int) -> int:
    """Gives the number of events, which is rounded up to whole groups of chats."""
    in_a_group, at_once = together * (5 * turns + 1), math.ceil(CHATS_AHEAD / together)
    groups, loop = math.ceil(events / in_a_group), asyncio.get_running_loop()
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        async with Log.open(nats) as log:
            await log.prepare()
            async with RecordSeeder(log.bus, nats) as seeder:
                for first in range(0, groups, at_once):
                    count = min(at_once, groups - first)
                    for group in [loop.run_in_executor(pool, chats, together, turns) for _ in range(count)]:
                        await seeder.store(await group)
    return groups * in_a_group


def start(environment: dict[str, str], *arguments: object) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", "minutebook_cli", *map(str, arguments)]
    return subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)


def measure(events: int, environment: dict[str, str], label: str, *arguments: object) -> None:
    began = time.perf_counter()
    _, status, usage = os.wait4(start(environment, *arguments).pid, 0)
    seconds = time.perf_counter() - began
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    assert status == 0, f"{label} failed"
    print(f"{events:>9,} {label:20} {seconds:7.1f} s {events / seconds:7,.0f} events/s {megabytes:4.0f} MB", end="")
    print(f" {usage.ru_utime + usage.ru_stime:7.1f} s of its own CPU", flush=True)


def run(folder: Path, wanted: int, flags: argparse.Namespace) -> None:
    with Nats(folder / "nats", UNSYNCED) as nats, Postgres(folder / "postgres") as postgres:
        events = asyncio.run(load(nats.settings, wanted, flags.turns, flags.together))
        login = {"NATS__URL": nats.url, "NATS__USER": nats.settings.user, "NATS__PASSWORD": nats.settings.password}
        settings = {"DATA": folder, "POSTGRES__URL": postgres.url, **login}
        environment = os.environ | {f"MINUTEBOOK_{name}": str(value) for name, value in settings.items()}
        timed = partial(measure, events, environment)
        timed("rebuild", "rebuild")
        timed("seal", "seals", "now")
        timed("verify", "verify")
        if flags.all:
            timed("verify --skip-views", "verify", "--skip-views")
            timed("backup", "backup", folder / "backup")
        projector = start(environment, "projector")
        try:
            for suffix in ("jsonl", "csv", "md") if flags.all else ("jsonl",):
                timed(f"export as {suffix}", "export", "--output", folder / f"export.{suffix}")
        finally:
            projector.terminate()
            projector.wait()
        timed("verify the export", "verify", folder / "export.jsonl")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--turns", type=int, default=4, help="in each chat; 1 gives the most chats")
    parser.add_argument("--together", type=int, default=20, help="how many chats go on at the same time")
    parser.add_argument("--all", action="store_true", help="also backup, --skip-views, and the other exports")
    flags = parser.parse_args()
    for events in flags.events:
        with tempfile.TemporaryDirectory() as folder:
            run(Path(folder), events, flags)


if __name__ == "__main__":
    main()
