"""Replies a second with 1, 2 and 4 workers of 8 slots, on a paced upstream: python -m benchmarks.faults.scale_out"""

import asyncio
import tempfile
import time

import aiohttp

from tests.support.api import Api
from tests.support.deployment import Deployment
from tests.support.servers import fresh_servers
from tests.support.upstream import Upstream, script, text

SLOTS, WORDS, PACE = 8, 20, 0.05
CLIENTS, WARM_UP, SECONDS = 64, 3, 20


async def replies_per_second(api: Api) -> float:
    start = time.monotonic() + WARM_UP
    ended_at: list[float] = []

    async def client(session: aiohttp.ClientSession) -> None:
        while time.monotonic() < start + SECONDS:
            body = {"messages": [{"role": "user", "content": script(words=WORDS, pace=PACE)}]}
            async with session.post(f"{api.url}/v1/chat/completions", json=body) as response:
                assert (await response.json())["choices"][0]["message"]["content"] == text(WORDS)
            ended_at.append(time.monotonic())

    async with aiohttp.ClientSession(headers={"authorization": f"Bearer {api.key}"}) as session:
        await asyncio.gather(*(client(session) for _ in range(CLIENTS)))
    return sum(start <= at < start + SECONDS for at in ended_at) / SECONDS


def main() -> None:
    rates: dict[int, float] = {}
    with tempfile.TemporaryDirectory() as folder, Upstream() as upstream, fresh_servers() as servers:
        models = {"paced": {"upstream": upstream.url, "slots": SLOTS}}
        with Deployment(servers, folder, models) as stack:
            stack.start(workers=1)
            for workers in (1, 2, 4):
                while len(stack.workers) < workers:
                    stack.workers.append(stack.add("worker"))
                rate = rates[workers] = asyncio.run(replies_per_second(stack.api))
                ceiling = workers * SLOTS / (WORDS * PACE)
                print(f"{workers} workers: {rate:5.1f} replies/s of {ceiling:.0f}, {rate / rates[1]:.2f} times one")


if __name__ == "__main__":
    main()
