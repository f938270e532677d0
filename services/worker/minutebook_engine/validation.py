"""Refuses a request before it can reach a batch."""

import math
from collections.abc import Collection

from minutebook_engine.messages import EngineInfo, EngineRequest, RequestError

_LARGEST = 1e6
_RANGES = {
    "temperature": (0, math.inf),
    "top_p": (0, 1),
    "min_p": (0, 1),
    "presence_penalty": (-_LARGEST, _LARGEST),
    "frequency_penalty": (-_LARGEST, _LARGEST),
    "repetition_penalty": (1 / _LARGEST, _LARGEST),
}


def validate(request: EngineRequest, loaded: EngineInfo) -> None:
    _check_lengths(request, loaded.context_length)
    _check_ids("The prompt", request.prompt, loaded.vocabulary_size)
    _check_ids("The earlier output", request.generated, loaded.vocabulary_size)
    _check_ids("logit_bias", request.logit_bias, loaded.vocabulary_size)
    _check_numbers(request, loaded.vocabulary_size)


def _check_lengths(request: EngineRequest, context_length: int) -> None:
    length = len(request.prompt) + len(request.generated)
    if not request.prompt:
        raise RequestError("The prompt is empty.")
    if length >= context_length:
        raise RequestError(f"The prompt has {length} tokens, which leaves no room in a context of {context_length}.")
    if request.max_tokens <= len(request.generated):
        raise RequestError("max_tokens leaves nothing to generate.")


def _check_ids(name: str, ids: Collection[int], vocabulary_size: int) -> None:
    if ids and not 0 <= min(ids) <= max(ids) < vocabulary_size:
        raise RequestError(f"{name} holds a token id outside the vocabulary, which is 0 to {vocabulary_size - 1}.")


def _check_numbers(request: EngineRequest, vocabulary_size: int) -> None:
    for name, (low, high) in _RANGES.items():
        if not low <= getattr(request, name) <= high:
            raise RequestError(f"{name} must be between {low:g} and {high:g}.")
    if not all(abs(bias) <= _LARGEST for bias in request.logit_bias.values()):
        raise RequestError(f"A logit_bias must be between {-_LARGEST:g} and {_LARGEST:g}.")
    if not 0 <= (request.logprobs or 0) <= vocabulary_size:
        raise RequestError(f"logprobs must be between 0 and {vocabulary_size}.")
