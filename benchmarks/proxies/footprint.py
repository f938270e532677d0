"""What a stack holds: memory for each open stream, disk for each reply, and memory over a long run.

python -m benchmarks.proxies.footprint streams
python -m benchmarks.proxies.footprint disk
python -m benchmarks.proxies.footprint soak --minutes 20
"""

import argparse
import asyncio
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

import psutil
import uvloop

from benchmarks.proxies import load, targets
from benchmarks.proxies.load import Target
from minutebook_log import Log
from minutebook_log.nats.stream import Stream
from minutebook_runtime.shutdown import raise_open_file_limit
from minutebook_settings import NatsSettings
from minutebook_views.database import Database
from tests.cli.stack import Stack
from tests.support.upstream import script

STREAMS, REPLIES, WORDS = 2000, 2000, 150
ROLES = ("gateway", "worker", "projector", "tools", "nats")


def megabytes(stack: Stack) -> dict[str, float]:
    return {role: sum(psutil.Process(pid).memory_info().rss for pid in stack.pids(role)) / 1e6 for role in ROLES}


async def streams(target: Target, stack: Stack) -> None:
    """Each has had its first token, and waits for the next."""
    await load.replies_per_second(target, seconds=2)
    before = megabytes(stack)
    async with load.connected(target) as client, AsyncExitStack() as held:

        async def open_some(count: int) -> None:
            for _ in range(count):
                messages = [{"role": "user", "content": script(words=2, hold=1)}]
                body = {"model": load.MODEL, "stream": True, "messages": messages}
                answer = await held.enter_async_context(client.post("chat/completions", json=body))
                await answer.content.readuntil(b"w0 ")

        await asyncio.gather(*(open_some(STREAMS // 20) for _ in range(20)))
        for role, size in megabytes(stack).items():
            print(f"{role}: {(size - before[role]) * 1000 / STREAMS:.0f} kB for each of {STREAMS:,} open streams")


async def disk(target: Target, stack: Stack) -> None:
    async def sizes() -> dict[str, int]:
        stack.call("GET", "/minutebook/chats")  # Answered once the views have caught up.
        async with Log.open(NatsSettings(**stack.settings["nats"])) as log:
            found = {name: await Stream(log.bus, name).size() for name in ("record", "keys", "deltas")}
        async with (
            Database.open(stack.settings["postgres"]["url"]) as database,
            database.asyncpg_connection() as connection,
        ):
            return found | {"postgres": await connection.fetchval("select pg_database_size(current_database())")}

    async def some(count: int) -> None:
        async with load.connected(target) as client:
            for _ in range(count):
                await load.reply(client, WORDS, pace=1 / 50)

    before = await sizes()
    await asyncio.gather(*(some(REPLIES // 50) for _ in range(50)))
    for name, size in (await sizes()).items():
        print(f"{name}: {(size - before[name]) / REPLIES:,.0f} bytes for each reply of {WORDS} tokens, in a new chat")


async def soak(target: Target, stack: Stack, minutes: int) -> None:
    print("minute  replies", *(f"{role:>9}" for role in ROLES))
    replies = 0.0
    for minute in range(1, minutes + 1):
        began = time.monotonic()
        replies += await load.replies_per_second(target, seconds=60, clients=8) * (time.monotonic() - began)
        print(f"{minute:6} {replies:8,.0f}", *(f"{size:6.0f} MB" for size in megabytes(stack).values()), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("streams", "disk", "soak"))
    parser.add_argument("--minutes", type=int, default=20)
    arguments = parser.parse_args()
    raise_open_file_limit()
    with (
        tempfile.TemporaryDirectory() as folder,
        targets.upstream(Path(folder)) as direct,
        targets.minutebook(Path(folder), direct, slots=STREAMS, silence_timeout=600) as (target, stack),
    ):
        runs = {"streams": streams, "disk": disk, "soak": lambda *both: soak(*both, arguments.minutes)}
        uvloop.run(runs[arguments.what](target, stack))


if __name__ == "__main__":
    main()
