"""How long a search takes among many chunks, and whether one that is confined to a small collection misses any.

python -m benchmarks.documents.search [--chunks 100000] [--searches 200]

A search goes through the gateway, and its query through the built-in model. The filler is written straight into the
index: seeded text, with random vectors. Processor time is that of the whole stack, so this needs Linux.
"""

import argparse
import asyncio
import random
import statistics
import struct
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from benchmarks.documents.quality import stack, wait_for_vectors
from benchmarks.library.corpus import sentence
from minutebook_views.bulk import Connection
from minutebook_views.collections.embedders import read_embedders
from minutebook_views.collections.scope import ChunkKey
from minutebook_views.collections.tables import CHUNK_TABLES
from minutebook_views.collections.words import lot_of
from minutebook_views.database import Database
from minutebook_views.maintenance import maintain_one_partition
from minutebook_views.partitions import HashShare, Rewrite, partitions_of
from minutebook_views.rewriting import rewrite, rewriting
from tests.collections.support import Shelf

FILES, WORDS_IN_A_CHUNK, CHUNKS_IN_A_PARTITION = 100, 110, 12_500
_ADD_WORDS = """
    insert into chunk_words select c.subject, c.collection_id, number, lot, $4, to_tsvector('english', text)
    from chunks c join unnest($3::int[]) with ordinality lots(lot, nth) on nth = number + 1
    where (subject, collection_id) = ($1, $2)
"""


async def fill(url: str, collection_id: str, chunks: int) -> None:
    async with Database.open(url) as database, rewriting(database) as connection:
        await connection.execute("set idle_session_timeout = 0; set synchronous_commit = off")
        pieces = 1 << (max(chunks // CHUNKS_IN_A_PARTITION, 1) - 1).bit_length()
        for table in CHUNK_TABLES:
            bounds = [HashShare(pieces, remainder) for remainder in range(pieces)]
            await rewrite(connection, Rewrite(await partitions_of(connection, table), bounds))
            await connection.execute(f"delete from {table} where collection_id = $1", collection_id)
        await connection.execute("drop index chunk_words_by_word")
        await connection.set_type_codec("halfvec", encoder=bytes, decoder=bytes, format="binary")
        files = await connection.fetch("select subject from indexings where collection_id = $1", collection_id)
        for (subject,) in files:
            await fill_file(connection, subject, collection_id, chunks // FILES)
        await connection.execute("create index on chunk_words using gin (words) with (gin_pending_list_limit = 256)")
        await connection.execute(f"vacuum analyze indexings, {', '.join(CHUNK_TABLES)}")


async def settle(url: str) -> None:
    """Splits the partitions that are too large, which the projector would otherwise do during the searches."""
    async with Database.open(url) as database:
        while await maintain_one_partition(database):
            pass


async def fill_file(connection: Connection, subject: str, collection_id: str, count: int) -> None:
    chance, embedder = random.Random(subject), (await read_embedders(connection)).serving
    keys, width = [ChunkKey(subject, collection_id, number) for number in range(count)], len(embedder.probe)
    rows = [(*key, 0, key.number, key.number, None, "", sentence(chance, WORDS_IN_A_CHUNK)) for key in keys]
    await connection.copy_records_to_table("chunks", records=rows)
    await connection.execute(_ADD_WORDS, subject, collection_id, list(map(lot_of, keys)), WORDS_IN_A_CHUNK)
    vectors = np.random.default_rng(chance.getrandbits(32)).normal(size=(count, width)) / width**0.5
    packed = (struct.pack(">hh", width, 0) + vector.tobytes() for vector in vectors.astype(">f2"))
    rows = [(*key, embedder.id, vector) for key, vector in zip(keys, packed, strict=True)]
    await connection.copy_records_to_table("chunk_vectors", records=rows)
    statement = "update indexings set chunks = $2, words = $3 where subject = $1"
    await connection.execute(statement, subject, count, count * WORDS_IN_A_CHUNK)


def processor_seconds(pids: list[int]) -> float:
    total = 0
    for thread in (thread for pid in pids for thread in Path(f"/proc/{pid}/task").glob("*/schedstat")):
        with suppress(OSError):
            total += int(thread.read_text().split()[0])
    return total / 1e9


def measure(label: str, shelf: Shelf, queries: list[str], by: str = "both") -> None:
    for query in queries[:5]:
        shelf.search(query, by=by)
    pids, walls, works = [child.pid for child in psutil.Process().children(recursive=True)], [], []
    for query in queries:
        before, began = processor_seconds(pids), time.perf_counter()
        assert not shelf.search(query, by=by)["notes"]
        walls.append(time.perf_counter() - began)
        works.append(processor_seconds(pids) - before)
    print(f"{label:28} {spread(walls)}   processor time: {spread(works)}   load {psutil.getloadavg()[0]:.1f}")


def warm_up(shelf: Shelf, queries: list[str]) -> None:
    """The first search has the gateway copy the vectors into memory, and those that follow it compete with that."""
    walls = []
    for query in queries:
        began = time.perf_counter()
        shelf.search(query)
        walls.append(time.perf_counter() - began)
    print(f"The first searches, in ms: {' '.join(f'{wall * 1000:.0f}' for wall in walls)}")


def spread(seconds: list[float]) -> str:
    twentieths = statistics.quantiles(seconds, n=20)
    return f"p50 {twentieths[9] * 1000:4.0f} ms, p95 {twentieths[18] * 1000:4.0f} ms"


def nearest(shelf: Shelf, queries: list[str]) -> set[tuple[str, int]]:
    return {(query, each["start"]) for query in queries for each in shelf.search(query, by="vectors")["passages"]}


def main(chunks: int, searches: int) -> None:
    chance = random.Random(1)
    queries = [sentence(chance, chance.randint(2, 12)) for _ in range(searches)]
    with stack() as deployment:
        small, large = Shelf(deployment.api), Shelf(deployment.api)
        small.put("small.txt", "\n\n".join(sentence(chance, 30) for _ in range(100)), chunking={"size": 100})
        for number in range(FILES):
            large.put(f"{number}.txt", "filler")
        wait_for_vectors(small), wait_for_vectors(large)
        alone = nearest(small, queries[:30])
        asyncio.run(fill(deployment.servers.postgres_url, large.id, chunks))
        asyncio.run(settle(deployment.servers.postgres_url))
        print(f"Recall at 10 in a collection of 100 chunks: {len(nearest(small, queries[:30]) & alone) / len(alone)}")
        warm_up(large, queries[:30])
        measure(f"{chunks:,} chunks", large, queries)
        measure("  by words alone", large, queries[:60], "words")
        measure("  by vectors alone", large, queries[:60], "vectors")
        measure("100 chunks, among those", small, queries[:60])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chunks", type=int, default=100_000)
    parser.add_argument("--searches", type=int, default=200)
    main(**vars(parser.parse_args()))
