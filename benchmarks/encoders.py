"""Compares a running stack's embeddings and reranking with sentence-transformers, in results and in speed.

pip install sentence-transformers
python -m benchmarks.encoders
"""

import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cyclopts
import numpy as np
from sentence_transformers import CrossEncoder, SentenceTransformer

from tests.support.deployment import Deployment
from tests.support.servers import fresh_servers

RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
QUERY = "What happens to a reply when its worker is killed?"


def passages() -> list[str]:
    """Returns a few pages of the manual, which are too long for these models, and then its lines."""
    pages = [path.read_text() for path in sorted(Path(__file__).parents[1].glob("docs/**/*.md"))]
    lines = [line for page in pages for line in page.splitlines() if line.strip()]
    return [*pages[:8], *lines]


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    began = time.perf_counter()
    return work(*arguments), time.perf_counter() - began


def compare(name: str, ours: Callable[[list[str]], Any], theirs: Callable[[list[str]], Any], texts: list[str]) -> bool:
    singles = [np.median([timed(each, [text])[1] for text in texts[8:28]]) * 1000 for each in (ours, theirs)]
    (found, our_seconds), (expected, their_seconds) = timed(ours, texts), timed(theirs, texts)
    difference = float(np.abs(np.array(found) - expected).max())
    print(f"{name}: the largest difference over {len(texts)} inputs is {difference:.1e}")
    print(f"  minutebook             {our_seconds:6.1f} s for all, {singles[0]:5.1f} ms for one")
    print(f"  sentence-transformers  {their_seconds:6.1f} s for all, {singles[1]:5.1f} ms for one")
    return difference < 1e-4


def main(embedder: str = "sentence-transformers/all-MiniLM-L6-v2", inputs: int = 256) -> None:
    models = {"embed": {"checkpoint": embedder, "task": "embed"}, "rerank": {"checkpoint": RERANKER, "task": "rerank"}}
    with TemporaryDirectory() as folder, fresh_servers() as servers, Deployment(servers, folder, models) as stack:
        http = stack.start().api.http

        def post(path: str, **body: Any) -> Any:
            return http.post(path, json=body | {"truncate": True}, timeout=600).raise_for_status().json()

        def embed(texts: list[str]) -> list[list[float]]:
            return [each["embedding"] for each in post("/v1/embeddings", input=texts)["data"]]

        def rerank(texts: list[str]) -> list[float]:
            results = post("/v1/rerank", query=QUERY, documents=texts)["results"]
            return [each["relevance_score"] for each in sorted(results, key=lambda each: each["index"])]

        scorer, texts = CrossEncoder(RERANKER), passages()[:inputs]
        agree = [
            compare(embedder, embed, SentenceTransformer(embedder).encode, texts),
            compare(RERANKER, rerank, lambda some: scorer.predict([(QUERY, text) for text in some]), texts),
        ]
    if not all(agree):
        raise SystemExit("The results differ.")


if __name__ == "__main__":
    cyclopts.run(main)
