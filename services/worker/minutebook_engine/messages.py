"""What crosses the boundary of the engine's process. Importing this does not import torch."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class EngineError(Exception):
    """The engine cannot load, or cannot go on. The message is for the operator."""


class RequestError(Exception):
    """The engine cannot run this one request. The message is for whoever sent it."""


class RequestHung(Exception):
    """The engine hung while it worked on this request. The message is for whoever sent it."""


@dataclass(frozen=True)
class EngineOptions:
    """The engine's options. None leaves a choice to the engine."""

    folder: str
    quantize: Literal["int8", "none"] | None = None
    device: str | None = None
    context_length: int | None = None
    slots: int | None = None
    threads: int | None = None
    cache_mb: int | None = None
    speculate: bool | None = None
    step_timeout: float = 120
    task: Literal["chat", "embed", "rerank"] = "chat"


@dataclass(frozen=True)
class EngineInfo:
    """What the engine settled on. A prompt and its output together never pass `context_length`."""

    device: str
    backend: str
    quantize: Literal["int8", "none"]
    context_length: int
    slots: int
    vocabulary_size: int
    stop_tokens: tuple[int, ...]
    notices: tuple[str, ...] = ()


@dataclass(frozen=True)
class EngineRequest:
    """One request to generate.

    `generated` is an earlier worker's output. It counts towards `max_tokens`, the penalties and the grammar.
    """

    owner: str
    prompt: list[int]
    max_tokens: int
    generated: list[int] = field(default_factory=list)
    seed: int = 0
    temperature: float = 1.0
    top_p: float = 1.0
    top_k: int = 0
    min_p: float = 0.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    repetition_penalty: float = 1.0
    logit_bias: dict[int, float] = field(default_factory=dict)
    logprobs: int | None = None
    ignore_eos: bool = False
    grammar: str | None = None


@dataclass(frozen=True)
class Token:
    """One sampled token. A stop token is reported too, with `finish` set to "stop"."""

    id: int
    finish: Literal["stop", "length"] | None = None
    cached_tokens: int = 0
    logprob: float | None = None
    top_logprobs: tuple[tuple[int, float], ...] = ()


@dataclass(frozen=True)
class EncodeRequest:
    """One step of an encoder. Each input has a row of token ids, and a row of their types."""

    ids: list[list[int]]
    types: list[list[int]]
    dimensions: int | None = None


@dataclass(frozen=True)
class Encoded:
    """A row for each input: its vector, or its one score."""

    values: "NDArray[np.float32]"
