"""The whole stack, as `minutebook up` runs it, under streaming Chat Completions clients."""

import asyncio
import json
import os
import random
import secrets
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import aiohttp
import psutil

from benchmarks.engine.workload import NEW_TOKENS, PROMPT_TOKENS

_WORDS = "time year people way day man thing woman life child world school state family group country".split()  # noqa: SIM905


class Stack:
    def __init__(self, pid: int, session: aiohttp.ClientSession) -> None:
        self._pid, self._session = pid, session
        self._random = random.Random(0)
        self._words = 16

    async def calibrate(self) -> None:
        """Each word is one token, so one probe tells how many make a prompt of the right length."""
        self._words += PROMPT_TOKENS - (await self._chat())["prompt_tokens"]

    async def rate(self, clients: int) -> float:
        """Generated tokens a second, from the first request sent to the last frame read."""
        start = perf_counter()
        usages = await asyncio.gather(*(self._chat() for _ in range(clients)))
        seconds = perf_counter() - start
        for usage in usages:
            assert (usage["prompt_tokens"], usage["completion_tokens"]) == (PROMPT_TOKENS, NEW_TOKENS), usage
            assert not usage.get("prompt_tokens_details", {}).get("cached_tokens"), usage
        return clients * NEW_TOKENS / seconds

    def worker_memory(self) -> int:
        """Resident bytes of the worker and its engine together."""
        [engine] = [p for p in psutil.Process(self._pid).children(recursive=True) if "minutebook_engine" in p.cmdline()]
        return sum(process.memory_info().rss for process in (engine, engine.parents()[0]))

    async def _chat(self) -> dict[str, Any]:
        # The random words come first, so that no two prompts share a page.
        system = " ".join(self._random.choices(_WORDS, k=self._words))
        messages = [{"role": "system", "content": system}, {"role": "user", "content": "Go on."}]
        body = {"model": "benchmark", "messages": messages, "max_tokens": NEW_TOKENS, "temperature": 0}
        body |= {"ignore_eos": True, "stream": True, "stream_options": {"include_usage": True}}
        async with self._session.post("/v1/chat/completions", json=body, raise_for_status=True) as response:
            frames = [line async for line in response.content if line.startswith(b"data: {")]
        usage: dict[str, Any] = json.loads(frames[-1].removeprefix(b"data: "))["usage"]
        return usage


@asynccontextmanager
async def running_stack(checkpoint: Path, threads: int, cache_mb: int) -> AsyncIterator[Stack]:
    key, port = secrets.token_hex(16), _free_port()
    with TemporaryDirectory() as folder:
        config = Path(folder, "config.toml")
        model = {"checkpoint": str(checkpoint), "device": "cpu", "threads": threads, "cache_mb": cache_mb}
        lines = ["[models.benchmark]", *(f"{name} = {json.dumps(value)}" for name, value in model.items())]
        await asyncio.to_thread(config.write_text, "\n".join(lines))
        process = await asyncio.create_subprocess_exec(
            *(Path(sys.executable).with_name("minutebook"), "up", "--config", config),
            *("--data", Path(folder, "data"), "--port", str(port)),
            env=os.environ | {"MINUTEBOOK_ADMIN_KEY": key},
            stdout=asyncio.subprocess.DEVNULL,
        )
        headers, max_wait = {"Authorization": f"Bearer {key}"}, aiohttp.ClientTimeout(total=3600)
        try:
            async with aiohttp.ClientSession(f"http://127.0.0.1:{port}", headers=headers, timeout=max_wait) as session:
                await _until_ready(session, process)
                yield Stack(process.pid, session)
        finally:
            with suppress(ProcessLookupError):
                process.terminate()
            await process.wait()


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


async def _until_ready(session: aiohttp.ClientSession, process: asyncio.subprocess.Process) -> None:
    while process.returncode is None:
        with suppress(aiohttp.ClientError):
            async with session.get("/ready", raise_for_status=True):
                return
        await asyncio.sleep(0.2)
    raise SystemExit("minutebook up ended before it was ready.")
