"""Reads an embeddings or rerank answer, and checks that it has one sound result for each input."""

import math
import struct
from typing import Any

from pybase64 import b64encode

from minutebook_events.base import JsonObject
from minutebook_events.chat.encoding_inputs import EncodingInputs
from minutebook_events.embed_and_rerank import (
    BYTES_PER_DIMENSION,
    Encoding,
    EncodingResult,
    InputsEncoded,
    vector_pieces,
)
from minutebook_events.errors import Refusal
from minutebook_events.outcome import FinishReason, Usage, estimate_tokens
from minutebook_events.progress import Progress
from minutebook_formats.upstream.base import AnswerReader
from minutebook_formats.upstream.failures import from_frame


class EncodingReader(AnswerReader):
    def __init__(self, encoding: Encoding, batch: EncodingInputs) -> None:
        self._encoding, self._batch = encoding, batch

    def feed(self, chunk: JsonObject) -> list[Progress]:
        if chunk.get("error"):
            raise from_frame(chunk)
        self.model, self.response_id = chunk.get("model"), chunk.get("id")
        truncated = None if self._encoding.truncate else ()
        if self._encoding.task == "embed":
            events: list[Progress] = [*self._vectors(chunk, truncated)]
        else:
            events = [InputsEncoded(scores=self._scores(chunk), usage=self._usage(chunk), truncated=truncated)]
        self.reason = "stop"
        return events

    def finish(self) -> tuple[list[Progress], FinishReason]:
        if self.reason is None:
            raise _unusable("no results")
        return [], self.reason

    def _vectors(self, answer: JsonObject, truncated: tuple[int, ...] | None) -> list[InputsEncoded]:
        given = answer.get("embeddings") or [each["embedding"] for each in self._in_order(answer["data"])]
        if len(given) != len(self._batch.texts):
            raise _unusable(f"{len(given)} vectors for {len(self._batch.texts)} inputs")
        pieces = list(vector_pieces(list(map(_as_base64, given)), self._usage(answer), truncated))
        vectors, wanted = EncodingResult(pieces).rows, self._encoding.dimensions
        size = len(vectors[0])
        if not size or size % BYTES_PER_DIMENSION or any(len(vector) != size for vector in vectors):
            raise _unusable("vectors that are empty, or differ in length")
        if wanted and (dimensions := size // BYTES_PER_DIMENSION) != wanted:
            message = f"This model's server does not take `dimensions`. It gave {dimensions}, and not {wanted}."
            raise Refusal("invalid_request", message, param="dimensions")
        return pieces

    def _scores(self, answer: JsonObject) -> tuple[float, ...]:
        results = self._in_order(answer.get("results") or answer["data"])
        scores = tuple(float(each["relevance_score"]) for each in results)
        if not all(map(math.isfinite, scores)):
            raise _unusable("a score that is not a number")
        return scores

    def _in_order(self, results: list[JsonObject]) -> list[JsonObject]:
        """Some servers leave out an index of 0, or every index."""
        by_index, count = {each.get("index", place): each for place, each in enumerate(results)}, len(self._batch.texts)
        if len(results) != count or by_index.keys() != set(range(count)):
            raise _unusable(f"{len(results)} results that do not match its {count} inputs")
        return [by_index[index] for index in range(count)]

    def _usage(self, answer: JsonObject) -> Usage:
        usage = answer.get("usage") or {}
        reported = usage.get("prompt_tokens") or usage.get("total_tokens") or answer.get("prompt_eval_count")
        if isinstance(reported, int) and reported > 0:
            return Usage(input_tokens=reported)
        query = estimate_tokens(len(self._batch.query or ""))
        tokens = sum(query + estimate_input(text, self._encoding) for text in self._batch.texts)
        return Usage(input_tokens=tokens, estimated=not self._encoding.token_ids)


def estimate_input(text: str, encoding: Encoding) -> int:
    """Counts bytes, since a character outside ASCII takes more of a token."""
    return text.count(" ") + 1 if encoding.token_ids else estimate_tokens(len(text.encode()))


def _as_base64(vector: Any) -> str:
    if isinstance(vector, str):
        return vector
    try:
        return b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()
    except (struct.error, OverflowError):
        raise _unusable("a vector that is not a list of numbers") from None


def _unusable(what: str) -> Refusal:
    """It is not asked again, because it would charge again."""
    return Refusal("upstream_error", f"The model's server answered with {what}.")
