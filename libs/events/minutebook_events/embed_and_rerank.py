"""Embedding and reranking, which together are called encoding.

A call is stored as a chat with one completion, so whatever applies to chats applies to it too. Its last message has a
text part for each input. A reranker's query is the message before that.
"""

from collections.abc import Iterator, Sequence
from hashlib import sha256
from typing import Literal, TypeAlias

from pybase64 import b64decode
from pydantic import Field

from minutebook_events.base import Value
from minutebook_events.errors import Refusal
from minutebook_events.outcome import Usage

EncodingTask: TypeAlias = Literal["embed", "rerank"]

ENCODING_DOORS: dict[EncodingTask, str] = {"embed": "embeddings", "rerank": "rerank"}
"""The `door` of each task's chats, which is also its route under /v1."""

BYTES_PER_DIMENSION = 4
_PIECE_CHARACTERS = 180 * 1024  # With what an appender may merge it with, that is still one plain message in NATS.


class Encoding(Value):
    """Asks for a vector or a score for each input, in place of generated text."""

    task: EncodingTask
    dimensions: int | None = Field(None, ge=1)
    truncate: bool = Field(False, description="Cut an input that is too long, and do not refuse it.")
    token_ids: bool = Field(False, description="Each input is a list of token ids, with spaces between them.")


class InputsEncoded(Value):
    """The results for the next few inputs of an embeddings or rerank call. Vectors never go into the record."""

    type: Literal["InputsEncoded"] = "InputsEncoded"
    vectors: tuple[str, ...] = Field((), description="Each is little-endian float32, in base64.")
    scores: tuple[float, ...] = ()
    truncated: tuple[int, ...] | None = Field(None, description="The inputs that were cut. None if that is not known.")
    usage: Usage = Usage()
    _rows: list[bytes] | None = None

    @property
    def rows(self) -> list[bytes]:
        """The vectors' bytes. Raises ValueError if one is not base64."""
        self._rows = self._rows or [b64decode(vector, validate=True) for vector in self.vectors]
        return self._rows


class EncodingResult:
    """What the pieces of one call add up to."""

    def __init__(self, pieces: Sequence[InputsEncoded]) -> None:
        self._pieces = pieces
        self.vectors = [vector for piece in pieces for vector in piece.vectors]
        self.scores = [score for piece in pieces for score in piece.scores]
        self.count = len(self.vectors) + len(self.scores)
        self.usage = sum((piece.usage for piece in pieces), Usage())
        is_known = all(piece.truncated is not None for piece in pieces)
        self.truncated = [index for piece in pieces for index in piece.truncated or ()] if is_known else None

    @property
    def rows(self) -> list[bytes]:
        return [row for piece in self._pieces for row in piece.rows]

    def summary(self) -> str:
        """Returns what the record keeps in place of the results."""
        if self.vectors:
            data = b"".join(self.rows)
            dimensions = len(data) // BYTES_PER_DIMENSION // self.count
            said = f"Vectors: {self.count}, of {dimensions} dimensions, with the SHA-256 {sha256(data).hexdigest()}."
        else:
            said = f"Scores, in the order of the documents: {', '.join(map(str, self.scores))}."
        if self.truncated is None:
            return f"{said}\nThe model's server was allowed to cut long inputs."
        return f"{said}\nInputs that were cut: {', '.join(map(str, self.truncated))}." if self.truncated else said


def task_of(encoding: Encoding | None) -> EncodingTask | Literal["chat"]:
    return encoding.task if encoding else "chat"


def vector_pieces(vectors: Sequence[str], usage: Usage, truncated: tuple[int, ...] | None) -> Iterator[InputsEncoded]:
    """Splits vectors into events that each fit in one message. The first has the usage."""
    size = max(_PIECE_CHARACTERS // (len(vectors[0]) or 1), 1)
    for start in range(0, len(vectors), size):
        yield InputsEncoded(vectors=tuple(vectors[start : start + size]), usage=usage, truncated=truncated)
        usage, truncated = Usage(), truncated and ()


def input_too_long(task: EncodingTask, index: int, tokens: str, context_length: int) -> Refusal:
    param = f"input.{index}" if task == "embed" else f"documents.{index}"
    message = (
        f"This model's maximum context length is {context_length} tokens, and {param} has {tokens}"
        f'{"" if task == "embed" else " with the query"}. Shorten it, or send "truncate": true to have it cut.'
    )
    return Refusal("context_length_exceeded", message, param=param)


def wrong_task(model: str, its_task: str) -> Refusal:
    kind, use = {
        "chat": ("a chat model", 'To embed or rerank, use a model that has task = "embed" or "rerank"'),
        "embed": ("an embedding model", "It works only with POST /v1/embeddings"),
        "rerank": ("a reranker", "It works only with POST /v1/rerank"),
    }[its_task]
    return Refusal("invalid_request", f"The model {model!r} is {kind}. {use}.", param="model")
