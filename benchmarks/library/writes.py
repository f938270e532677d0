"""The bytes that one more message writes, to the record and to Postgres, in a long chat and in a new one.

python -m benchmarks.library.writes [--messages 2000]
"""

import argparse
import asyncio
import json
import random
import statistics

import asyncpg

from benchmarks.library.corpus import sentence, stack
from benchmarks.library.importing import record
from tests.support.deployment import Deployment

SAMPLES = 21
TEXT = sentence(random.Random(1), 30)


async def wal_position(url: str) -> int:
    connection = await asyncpg.connect(url)
    position = await connection.fetchval("select pg_current_wal_insert_lsn() - '0/0'")
    await connection.close()
    return int(position)


def written(deployment: Deployment) -> tuple[int, int]:
    deployment.api.get("/chats")
    in_the_record = deployment.on_log(lambda log: log.record.size())
    return in_the_record, asyncio.run(wal_position(deployment.servers.postgres_url))


def cost(deployment: Deployment, chat_id: str) -> list[int]:
    before = written(deployment)
    deployment.api.send(TEXT, chat_id, reply=False)
    return [after - earlier for earlier, after in zip(before, written(deployment), strict=True)]


def main(messages: int) -> None:
    with stack() as deployment:
        for count in (1, messages):
            body = json.dumps(record(random.Random(count), count))
            deployment.api.http.post("/minutebook/chats/import", content=body).raise_for_status()
        chats = sorted(deployment.api.get("/chats")["data"], key=lambda chat: chat["revision"])
        for count, chat in zip((1, messages), chats, strict=True):
            in_the_record, in_postgres = zip(*(cost(deployment, chat["id"]) for _ in range(SAMPLES)), strict=True)
            medians = statistics.median(in_the_record), statistics.median(in_postgres)
            print(f"{count:6,} messages: {medians[0]:,} bytes of record, {medians[1]:,} of Postgres's write-ahead log")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=2000)
    main(**vars(parser.parse_args()))
