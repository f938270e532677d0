"""Draws a token on the host: penalties and bias, the grammar's mask, temperature, top-k, top-p, min-p."""

import math
from collections.abc import Collection
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from minutebook_engine.messages import EngineRequest, RequestError, Token
from minutebook_engine.sampling.noise import gumbel, noise_key
from minutebook_engine.scheduling.sequence import Sequence

Floats: TypeAlias = NDArray[np.float32]

NOT_FINITE = "The model's output for this request is not a finite number."
NOTHING_ALLOWED = "The grammar allows no token here."
SCORE_CUTOFF = -20.0
"""A score this far below the best cannot win: the noise spans less."""


def is_greedy(request: EngineRequest) -> bool:
    return request.temperature < 1e-5 or request.top_k == 1 or request.top_p == 0


def inverse_temperature(request: EngineRequest) -> float:
    """What scores are multiplied by. It is never zero, so that a masked token stays masked."""
    return 1 / min(request.temperature, 1e30)


def draw(logits: Floats, sequence: Sequence) -> Token | RequestError:
    if not np.isfinite(logits).all():
        return RequestError(NOT_FINITE)
    scores = _adjusted(logits, sequence)
    token = int(scores.argmax())
    if scores[token] == -np.inf:
        return RequestError(NOTHING_ALLOWED)
    if not is_greedy(sequence.request):
        token = _sample(scores - scores[token], sequence.request, position=len(sequence.tokens))
    return _with_logprobs(token, logits, sequence.request.logprobs)


def _adjusted(logits: Floats, sequence: Sequence) -> Floats:
    request, counts, scores = sequence.request, sequence.output_counts, logits.copy()
    if request.repetition_penalty != 1:
        seen = np.array(sequence.tokens)
        penalty = np.float32(request.repetition_penalty)
        scores[seen] = np.where(scores[seen] > 0, scores[seen] / penalty, scores[seen] * penalty)
    if request.presence_penalty or request.frequency_penalty:
        scores[list(counts)] -= request.presence_penalty + request.frequency_penalty * _floats(counts.values())
    if request.logit_bias:
        scores[list(request.logit_bias)] += _floats(request.logit_bias.values())
    if sequence.grammar:
        allowed = np.unpackbits(sequence.grammar.mask.view(np.uint8), count=len(scores), bitorder="little")
        scores[allowed == 0] = -np.inf
    return scores


def _floats(values: Collection[float]) -> Floats:
    return np.fromiter(values, np.float32, len(values))


def _sample(gaps: Floats, request: EngineRequest, position: int) -> int:
    """Samples a token. `gaps` holds each score minus the best one."""
    scaled = gaps * np.float32(inverse_temperature(request))
    tokens = np.flatnonzero(scaled >= _cutoff(scaled, request))
    noise = gumbel(noise_key(request.seed, position), tokens.astype(np.uint32))
    return int(tokens[(scaled[tokens] + noise).argmax()])


def _cutoff(scaled: Floats, request: EngineRequest) -> float:
    """The lowest score that the filters keep. Tokens that tie with it are kept too."""
    cutoff = SCORE_CUTOFF
    if 0 < request.top_k < len(scaled):
        cutoff = max(cutoff, float(np.partition(scaled, -request.top_k)[-request.top_k]))
    if request.top_p < 1:
        ranked = np.sort(scaled[scaled >= cutoff])[::-1]
        mass = np.cumsum(np.exp(ranked), dtype=np.float64)
        cutoff = float(ranked[np.searchsorted(mass, request.top_p * mass[-1])])
    return max(cutoff, math.log(request.min_p)) if request.min_p else cutoff


def _with_logprobs(token: int, logits: Floats, alternatives: int | None) -> Token:
    """Adds logprobs. They are the model's own probabilities, before any penalty, mask or temperature."""
    if alternatives is None:
        return Token(token)
    gaps = logits - logits.max()
    logprobs = gaps - np.log(np.exp(gaps).sum())
    best = np.argpartition(logprobs, -alternatives)[len(logits) - alternatives :]
    top = sorted(zip(best.tolist(), logprobs[best].tolist(), strict=True), key=lambda pair: (-pair[1], pair[0]))
    return Token(token, logprob=float(logprobs[token]), top_logprobs=tuple(top))
