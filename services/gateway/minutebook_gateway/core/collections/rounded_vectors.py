"""Vectors with one byte for each number, which is close enough to choose the chunks that are worth an exact score."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from minutebook_views.collections.scope import ChunkKey
from minutebook_views.collections.vectors import Span


class RoundedVectors(NamedTuple):
    """Each vector is about its row of `steps` times its `scale`."""

    steps: NDArray[np.int8]
    scales: NDArray[np.float32]

    @classmethod
    def of(cls, halves: bytes, count: int) -> "RoundedVectors":
        vectors = np.frombuffer(halves, ">f2").astype(np.float32).reshape(count, -1)
        scales = np.abs(vectors).max(axis=1).clip(min=1e-9) / 127
        return cls(np.rint(vectors / scales[:, None]).astype(np.int8), scales)


def nearest(spans: Mapping[Span, RoundedVectors], vector: Sequence[float], count: int) -> list[ChunkKey]:
    """In no order."""
    query = np.array(vector, np.float32)
    # A matrix product would wake BLAS's threads, which spin on the cores that Postgres needs.
    cosines = np.concatenate([np.vecdot(each.steps, query) for each in spans.values()])
    cosines *= np.concatenate([each.scales for each in spans.values()])
    rows = np.argpartition(cosines, -min(count, len(cosines)))[-count:]
    in_order, ends = list(spans), np.cumsum([span.chunks for span in spans])
    nths = np.searchsorted(ends, rows, side="right")
    found = zip((in_order[nth] for nth in nths), (ends[nths] - rows).tolist(), strict=True)
    return [ChunkKey(span.subject, span.collection_id, span.stop - from_its_end) for span, from_its_end in found]
