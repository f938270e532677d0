"""Speeds up a search of many chunks, with rounded copies of their vectors in memory.

The copies only choose candidates. Postgres says at each search which chunks are in scope, scores the candidates, and
compares those chunks that have no copy.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from minutebook_events.audit.custody import ErasureFinished
from minutebook_views.bulk import Connection
from minutebook_views.collections.scope import ChunkKey, ScopeSize, SearchScope
from minutebook_views.collections.vectors import Span, cosines_of, find_by_vector, packed_vectors, spans_in

if TYPE_CHECKING:
    from minutebook_gateway.core.collections.rounded_vectors import RoundedVectors

_EXACT_UP_TO = 20_000
_FEWEST_CHUNKS_A_FILE = 16  # With fewer, listing the files costs more than comparing their vectors.
_MOST_FILES = 10_000  # Listing more would stall the event loop.
_MOST_BYTES, _SPAN_OVERHEAD = 256 * 2**20, 1000
_CHUNKS_AT_ONCE = 1000
_IDLE_SECONDS = 3600.0


def is_worth_caching(size: ScopeSize) -> bool:
    return size.files <= _MOST_FILES and size.chunks > max(_EXACT_UP_TO, _FEWEST_CHUNKS_A_FILE * size.files)


@dataclass(slots=True)
class _Copy:
    vectors: "RoundedVectors"
    used_at: float


class VectorCache:
    """When it is full it takes no more until some go idle, so that large scopes do not push each other out."""

    def __init__(
        self, views: Callable[[], Awaitable[AbstractAsyncContextManager[Connection]]], most_bytes: int = _MOST_BYTES
    ) -> None:
        self._views, self._most_bytes = views, most_bytes
        self._copies: dict[Span, _Copy] = {}
        self._wanted: list[Span] = []
        self._size = self._width = self._erasures = 0
        self._embedder_id = ""
        self.missed = asyncio.Event()

    def __len__(self) -> int:
        return len(self._copies)

    async def find(
        self, connection: Connection, scope: SearchScope, embedder_id: str, vector: Sequence[float], limit: int
    ) -> dict[ChunkKey, float]:
        """Like `find_by_vector`. The connection must be on a snapshot."""
        spans, unembedded = await spans_in(connection, scope, embedder_id)
        copies, missing = self._look_up(spans)
        self._embedder_id = embedder_id
        if missing:
            self._wanted, self._width = missing.copy(), len(vector)
            self.missed.set()
        if not copies:
            return await find_by_vector(connection, scope, embedder_id, vector, limit)
        candidates = await asyncio.to_thread(_nearest, copies, vector, limit + limit // 5)
        found = await cosines_of(connection, candidates, embedder_id, vector)
        if places := list({span[:2] for span in missing + unembedded}):
            rest = SearchScope(scope.collection_ids, places)
            found |= await find_by_vector(connection, rest, embedder_id, vector, limit)
        return dict(sorted(found.items(), key=lambda each: -each[1])[:limit])

    async def fill(self) -> None:
        """Drops the copies that are idle or are an earlier model's, and makes those that the last search lacked."""
        idle_before = time.monotonic() - _IDLE_SECONDS
        self._drop([span for span, copy in self._copies.items() if copy.used_at < idle_before])
        self._drop([span for span in self._copies if span.embedder_id != self._embedder_id])
        while spans := self._take_wanted():
            erasures = self._erasures
            async with await self._views() as connection:
                packed = await packed_vectors(connection, spans)
            copies = await asyncio.to_thread(_rounded, packed)
            if erasures == self._erasures:
                self._copies |= {span: _Copy(vectors, time.monotonic()) for span, vectors in copies.items()}
                self._size += sum(_size_of(*each.steps.shape) for each in copies.values())

    def forget(self, finished: ErasureFinished) -> None:
        if gone := {subject for subject in finished.subjects if subject.startswith(("file.", "collection."))}:
            self._erasures += 1  # What is being read just now may be of these.
            self._drop([span for span in self._copies if gone & {span.subject, f"collection.{span.collection_id}"}])

    def _look_up(self, spans: list[Span]) -> "tuple[dict[Span, RoundedVectors], list[Span]]":
        """Returns the copies that there are, and the spans that have none."""
        copies, missing, now = {}, [], time.monotonic()
        for span in spans:
            if copy := self._copies.get(span):
                copies[span], copy.used_at = copy.vectors, now
            else:
                missing.append(span)
        return copies, missing

    def _take_wanted(self) -> list[Span]:
        spans, chunks, room = list[Span](), 0, self._most_bytes - self._size
        while self._wanted and chunks < _CHUNKS_AT_ONCE:
            if (span := self._wanted.pop()) in self._copies:
                continue
            if (room := room - _size_of(span.chunks, self._width)) < 0:
                break
            spans.append(span)
            chunks += span.chunks
        return spans

    def _drop(self, spans: list[Span]) -> None:
        for span in spans:
            self._size -= _size_of(*self._copies.pop(span).vectors.steps.shape)


def _size_of(chunks: int, width: int) -> int:
    return chunks * (width + 4) + _SPAN_OVERHEAD


def _rounded(packed: dict[Span, bytes]) -> "dict[Span, RoundedVectors]":
    # numpy is imported late, and in a thread, since most gateways never need it.
    from minutebook_gateway.core.collections.rounded_vectors import RoundedVectors

    return {span: RoundedVectors.of(halves, span.chunks) for span, halves in packed.items()}


def _nearest(copies: "dict[Span, RoundedVectors]", vector: Sequence[float], count: int) -> list[ChunkKey]:
    from minutebook_gateway.core.collections.rounded_vectors import nearest

    return nearest(copies, vector, count)
