"""How many of the ten nearest chunks a search finds through rounded vectors, with the built-in model's embeddings.

python -m benchmarks.documents.recall [--chunks 20000]

The chunks are lines of the manual and of the source, and the queries are the questions of `quality`. The number of
candidates is scaled down from a search of 100,000 chunks. The second trial adds one direction to every vector, since
some models' vectors all point much the same way.
"""

import argparse
import random
import tomllib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.documents.quality import stack
from minutebook_gateway.core.collections.rounded_vectors import RoundedVectors, nearest
from minutebook_log import Log
from minutebook_projection.search.encoders import Charge, Encoders
from minutebook_projection.search.word_indexer import INDEXER
from minutebook_settings.collections import CollectionSettings
from minutebook_views.collections.vectors import Span

CANDIDATES_A_CHUNK, TEXTS_AT_ONCE = 120 / 100_000, 256
Vectors = NDArray[np.float32]


def lines(count: int) -> list[str]:
    paths = [*Path("docs").rglob("*.md"), *Path("libs").rglob("*.py"), *Path("services").rglob("*.py")]
    every = {line.strip() for path in paths for line in path.read_text().splitlines() if len(line.split()) > 5}
    return sorted(random.Random(1).sample(sorted(every), count), key=len)


async def embed(log: Log, texts: list[str]) -> Vectors:
    await log.roster.roll_call()
    encoders = Encoders(log, CollectionSettings(), {}, timeout=600)
    source, charge = encoders.configured_embedder(), Charge(INDEXER, "")
    batches = (texts[start : start + TEXTS_AT_ONCE] for start in range(0, len(texts), TEXTS_AT_ONCE))
    return np.concatenate([np.float32(await encoders.embed(source, batch, charge)) for batch in batches])


def off_centre(vectors: Vectors) -> Vectors:
    """Unrelated texts then have a cosine of about 0.9, and a few numbers are far larger than the rest."""
    direction = np.random.default_rng(1).standard_t(2, vectors.shape[1])
    moved = vectors + 3 * direction / np.linalg.norm(direction)
    return (moved / np.linalg.norm(moved, axis=1, keepdims=True)).astype(np.float16).astype(np.float32)


def recall(chunks: Vectors, queries: Vectors, candidates: int) -> float:
    copies = {Span("", "", "", "", 0, len(chunks)): RoundedVectors.of(chunks.astype(">f2").tobytes(), len(chunks))}
    found = 0
    for query in queries:
        cosines = chunks @ query
        chosen = [key.number for key in nearest(copies, query.tolist(), candidates)]
        found += min(10, int((cosines[chosen] >= np.sort(cosines)[-10]).sum()))
    return found / (10 * len(queries))


def main(chunks: int) -> None:
    labelled = tomllib.loads(Path(__file__).with_name("questions.toml").read_text())
    texts = lines(chunks) + [question for asked in labelled.values() for question in asked]
    with stack() as deployment:
        vectors = deployment.on_log(lambda log: embed(log, texts))
    candidates = max(10, round(chunks * CANDIDATES_A_CHUNK))
    print(f"{chunks:,} chunks, {len(texts) - chunks} queries, {candidates} candidates")
    for label, each in (("as they are", vectors), ("off centre", off_centre(vectors))):
        print(f"Recall at 10, {label}: {recall(each[:chunks], each[chunks:], candidates):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chunks", type=int, default=20_000)
    main(**vars(parser.parse_args()))
