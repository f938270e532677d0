"""Processor time that aiohttp and httpx2 take to read streamed replies: why the worker's upstream client has its own.

Run with `python -m benchmarks.http_clients.compare`. The scripted upstream is another process, so it is not counted.
"""

import asyncio
import statistics
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import aiohttp
import httpx2
import uvloop

from tests.support.upstream import script

ROUNDS = 3
# Streams at once, replies of each, tokens of a reply, and seconds between tokens.
WORKLOADS = {"short replies": (32, 10, 20, 0), "paced streams": (100, 1, 100, 1 / 50)}

Stream = Callable[[dict[str, object]], AsyncIterator[bytes]]


@asynccontextmanager
async def with_aiohttp(url: str) -> AsyncIterator[Stream]:
    async def stream(body: dict[str, object]) -> AsyncIterator[bytes]:
        async with session.post(url, json=body) as response:
            async for data in response.content.iter_any():
                yield data

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        yield stream


@asynccontextmanager
async def with_httpx2(url: str) -> AsyncIterator[Stream]:
    async def stream(body: dict[str, object]) -> AsyncIterator[bytes]:
        async with client.stream("POST", url, json=body) as response:
            async for data in response.aiter_raw():
                yield data

    limits = httpx2.Limits(max_connections=None, max_keepalive_connections=None)
    async with httpx2.AsyncClient(limits=limits, timeout=60, trust_env=False) as client:
        yield stream


async def seconds_per_reply(stream: Stream, streams: int, replies: int, tokens: int, pace: float) -> float:
    async def back_to_back() -> None:
        for _ in range(replies):
            body = {"messages": [{"role": "user", "content": script(words=tokens, pace=pace)}]}
            received = b"".join([data async for data in stream(body)])
            assert received.count(b'"content"') == tokens

    began = time.process_time()
    await asyncio.gather(*(back_to_back() for _ in range(streams)))
    return (time.process_time() - began) / (streams * replies)


async def compare(url: str) -> None:
    async with with_aiohttp(url) as first, with_httpx2(url) as second:
        clients = {"aiohttp": first, "httpx2": second}
        for stream in clients.values():
            await seconds_per_reply(stream, 1, 1, 1, 0)
        for title, workload in WORKLOADS.items():
            taken: dict[str, list[float]] = {name: [] for name in clients}
            for _ in range(ROUNDS):
                for name, stream in clients.items():
                    taken[name].append(await seconds_per_reply(stream, *workload))
            for name, rounds in taken.items():
                each = statistics.median(rounds)
                print(f"{title}, {name}: {each * 1e3:.2f} ms a reply, {each / workload[2] * 1e6:.0f} µs a token")


if __name__ == "__main__":
    command = [sys.executable, "-m", "tests.support.upstream", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as upstream:
        try:
            uvloop.run(compare(f"{upstream.stdout.readline().strip()}/chat/completions"))
        finally:
            upstream.terminate()
