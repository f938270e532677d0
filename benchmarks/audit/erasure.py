"""How long erased text and keys stay in the servers' files, and what other people notice meanwhile.

It erases one chat, and then an account whose chats are spread over the whole store. A chat has ten messages.
With `--copied`, a tenth of the chats go through the log, and the rest are copies of their rows in Postgres.

python -m benchmarks.audit.erasure [--chats 100000] [--copied]
"""

import argparse
import asyncio
import secrets
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import asyncpg

from benchmarks.library.corpus import WORDS, wait_for_the_projector
from benchmarks.library.reads import grow
from tests.support.api import Api
from tests.support.deployment import Deployment
from tests.support.servers import Nats, Postgres, Servers
from tests.support.upstream import Upstream

LEAVERS_CHATS = 200


def files_holding(folder: Path, needles: list[bytes]) -> list[Path]:
    found = []
    for path in folder.rglob("*"):
        with suppress(OSError):
            content = path.read_bytes()
            found += [path] * any(needle in content for needle in needles)
    return found


async def wait_until_purged(url: str) -> None:
    connection = await asyncpg.connect(url)
    while await connection.fetchval("select count(*) from owed_purges"):  # noqa: ASYNC110
        await asyncio.sleep(0.5)
    await connection.close()


def work(api: Api) -> float:
    """One person's reply, list and search. Gives the longest of the three."""
    times = [time.perf_counter()]
    for step in (partial(api.complete, "Hello"), lambda: api.http.get("/minutebook/chats?limit=60")):
        step().raise_for_status()
        times.append(time.perf_counter())
    api.get("/chats", search=WORDS[3000], limit=60)
    return max(times[1] - times[0], times[2] - times[1], time.perf_counter() - times[2])


def measure(deployment: Deployment, label: str, chats: int) -> None:
    admin, word = deployment.api, secrets.token_hex(8)
    leaver = admin.post("/keys", name=word[:6])
    api = Api(admin.url, leaver["key"])
    ids = [
        api.send(f"It is {word}", api.post("/chats", title=word)["id"], reply=False)["chat_id"] for _ in range(chats)
    ]
    needles = [word.encode(), deployment.on_log(lambda log: log.keys.get(f"chat.{ids[0]}")).secret]
    wait_for_the_projector(deployment)
    assert files_holding(deployment.folder, needles)
    usual = max(work(admin) for _ in range(20))

    admin.post("/erasures", **({"chat": ids[0]} if chats == 1 else {"account": leaver["account"]}))
    began, waits = time.perf_counter(), []
    wait_for_the_projector(deployment)
    with ThreadPoolExecutor(1) as thread:
        purged = thread.submit(asyncio.run, wait_until_purged(deployment.servers.postgres_url))
        while not purged.done():
            waits.append(work(admin))
            time.sleep(0.2)
    took, left = time.perf_counter() - began, files_holding(deployment.folder, needles)
    print(f"{label}: {took:.0f} s, and {len(left)} files hold its text or key.", *left)
    print(f"  Others waited {max(waits):.2f} s at most in {len(waits)} rounds, against {usual:.2f} s before.")


def main(chats: int, copied: bool) -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        Upstream() as upstream,
        Nats(Path(folder, "nats")) as nats,
        Postgres(Path(folder, "postgres")) as postgres,
        Deployment(Servers(nats.settings, postgres.url), folder, {"m": {"upstream": upstream.url}}) as deployment,
    ):
        owners = {"large": "acct_admin", "small": "acct_admin"}
        grow(deployment.start(), range(chats // 10), owners, copied=False)
        grow(deployment, range(chats // 10, chats), owners, copied=copied)
        for word in (WORDS[5], WORDS[3000], WORDS[60_000]):
            began = time.perf_counter()
            found = deployment.api.post("/searches", text=word)["data"]
            print(f"An audit search found {len(found)} chats in {time.perf_counter() - began:.2f} s.")
        measure(deployment, "One chat", 1)
        measure(deployment, f"An account of {LEAVERS_CHATS} chats", LEAVERS_CHATS)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chats", type=int, default=100_000)
    parser.add_argument("--copied", action="store_true")
    main(**vars(parser.parse_args()))
