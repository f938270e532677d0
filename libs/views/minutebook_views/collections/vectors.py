"""Reads the chunks' vectors, and compares them with a query's. Every vector has a length of 1."""

from collections.abc import Sequence
from itertools import repeat
from typing import NamedTuple

from minutebook_views.bulk import Connection
from minutebook_views.collections.scope import ChunkKey, SearchScope
from minutebook_views.parameters import SqlParameters

_LONGEST_SPAN = 500
_COSINES = """
    select wanted.*, -(embedding <#> $4::real[]::halfvec)
    from unnest($1::text[], $2::text[], $3::int[]) wanted(subject, collection_id, number), lateral (
        select embedding from chunk_vectors
        where (subject, collection_id, number, embedder_id) = (wanted.subject, wanted.collection_id, wanted.number, $5)
        limit 1
    ) chunk
"""
_PACKED = """
    select (
        select string_agg(substr(halfvec_send(embedding), 5), '' order by number)
        from chunk_vectors v join indexings i using (subject, collection_id)
        where (v.subject, v.collection_id, done, embedder_id) = (s.subject, s.collection_id, edition, embedder)
            and number >= start and number < stop
        having count(*) = stop - start
    )
    from unnest($1::text[], $2::text[], $3::text[], $4::text[], $5::int[], $6::int[])
        with ordinality s(subject, collection_id, edition, embedder, start, stop, nth)
    order by nth
"""


class Span(NamedTuple):
    """Some consecutive chunks of a file in a collection. A span's vectors never change."""

    subject: str
    collection_id: str
    edition: str
    embedder_id: str
    start: int
    stop: int

    @property
    def chunks(self) -> int:
        return self.stop - self.start


async def find_by_vector(
    connection: Connection, scope: SearchScope, embedder_id: str, vector: Sequence[float], limit: int
) -> dict[ChunkKey, float]:
    """Returns the best chunks, each with its cosine. It compares every one in scope, so it misses none."""
    bind = SqlParameters()
    statement = f"""
        select subject, collection_id, number, embedding <#> {bind(vector)}::real[]::halfvec distance
        from chunk_vectors where embedder_id = {bind(embedder_id)} and {scope.condition(bind)}
        order by distance limit {bind(limit)}
    """
    return {ChunkKey(*key): -distance for *key, distance in await connection.fetch(statement, *bind)}


async def cosines_of(
    connection: Connection, keys: Sequence[ChunkKey], embedder_id: str, vector: Sequence[float]
) -> dict[ChunkKey, float]:
    rows = await connection.fetch(_COSINES, *zip(*keys, strict=True), vector, embedder_id) if keys else []
    return {ChunkKey(*key): cosine for *key, cosine in rows}


async def spans_in(connection: Connection, scope: SearchScope, embedder_id: str) -> tuple[list[Span], list[Span]]:
    """Returns the spans of the files that have all their vectors, and those of the rest."""
    bind = SqlParameters()
    # Arrays are decoded several times faster than rows.
    statement = f"""
        select {bind(embedder_id)}::text = any(embedder_ids), array_agg(subject), array_agg(collection_id),
            array_agg(done), array_agg(start), array_agg(least(start + {_LONGEST_SPAN}, chunks))
        from indexings, generate_series(0, chunks - 1, {_LONGEST_SPAN}) start where {scope.condition(bind)} group by 1
    """
    spans = {
        is_embedded: list(map(Span._make, zip(subjects, ids, editions, repeat(embedder_id), starts, stops)))
        for is_embedded, subjects, ids, editions, starts, stops in await connection.fetch(statement, *bind)
    }
    return spans.get(True, []), spans.get(False, [])


async def packed_vectors(connection: Connection, spans: Sequence[Span]) -> dict[Span, bytes]:
    """Returns the vectors as big-endian halves. A span that is no longer whole in the index is left out."""
    rows = await connection.fetch(_PACKED, *zip(*spans, strict=True))
    return {span: packed for span, (packed,) in zip(spans, rows, strict=True) if packed}
