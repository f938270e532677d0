"""Time and peak memory of verify, export, rebuild and backup, each run as the real command.

python -m benchmarks.record.tools [--events 100000 1000000] [--turns 4]
"""

import argparse
import asyncio
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from minutebook_log import Log
from minutebook_settings import NatsSettings
from tests.support.servers import Nats, Postgres
from tests.support.stories import Scribe, story


async def load(nats: NatsSettings, events: int, turns: int) -> int:
    async with Log.open(nats) as log:
        await log.prepare()
        async with Scribe(log.bus, nats) as scribe:
            while scribe.events < events:
                chat_id = f"chat_{os.urandom(12).hex()}"
                await scribe.write(f"chat.{chat_id}", story(chat_id, turns))
    return scribe.events


def start(environment: dict[str, str], *arguments: object) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", "minutebook_cli", *map(str, arguments)]
    return subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)


def measure(label: str, events: int, environment: dict[str, str], *arguments: object) -> None:
    began = time.perf_counter()
    _, status, usage = os.wait4(start(environment, *arguments).pid, 0)
    seconds, megabytes = (
        time.perf_counter() - began,
        usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024),
    )
    assert status == 0, f"{label} failed"
    print(f"{events:>9,} {label:20} {seconds:7.1f} s {events / seconds:7,.0f} events/s {megabytes:4.0f} MB", end="")
    print(f" {usage.ru_utime + usage.ru_stime:7.1f} s of its own CPU", flush=True)


def run(folder: Path, wanted: int, turns: int) -> None:
    unsynced = {"jetstream": {"store_dir": ".", "max_file_store": 2**50}}  # Only the loading writes to it.
    with Nats(folder / "nats", unsynced) as nats, Postgres(folder / "postgres") as postgres:
        events = asyncio.run(load(nats.settings, wanted, turns))
        login = {"NATS__URL": nats.url, "NATS__USER": nats.settings.user, "NATS__PASSWORD": nats.settings.password}
        settings = {"DATA": folder, "POSTGRES__URL": postgres.url, **login}
        environment = os.environ | {f"MINUTEBOOK_{name}": str(value) for name, value in settings.items()}
        measure("rebuild", events, environment, "rebuild")
        measure("seal", events, environment, "seals", "now")
        measure("verify --skip-views", events, environment, "verify", "--skip-views")
        measure("verify", events, environment, "verify")
        measure("backup", events, environment, "backup", folder / "backup")
        projector = start(environment, "projector")
        try:
            measure("export", events, environment, "export", "--output", folder / "export.jsonl")
        finally:
            projector.terminate()
            projector.wait()
        measure("verify the export", events, environment, "verify", folder / "export.jsonl")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--turns", type=int, default=4, help="in each chat; 1 gives the most chats")
    flags = parser.parse_args()
    for events in flags.events:
        with tempfile.TemporaryDirectory() as folder:
            run(Path(folder), events, flags.turns)


if __name__ == "__main__":
    main()
