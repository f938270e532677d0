"""`sampling/sampler.py` on the device, in four passes. All but `find_cutoff` and `conclude` take a block of a row.

Each draw has a record of 32-bit words: the integers and then the floats named below.
"""

import triton
import triton.language as tl

from minutebook_engine.sampling.sampler import SCORE_CUTOFF

WORDS = tl.constexpr(16)
ROW, SLOT, FIRST_KEY, SECOND_KEY, TOP_K, HAS_HISTORY, HAS_MASK = (tl.constexpr(word) for word in range(7))
COOLING, TOP_P, MIN_GAP, PRESENCE, FREQUENCY, REPETITION = (tl.constexpr(word) for word in range(7, 13))

NOT_FINITE, NOTHING_ALLOWED = tl.constexpr(-1), tl.constexpr(-2)
_SCORE_CUTOFF, _INFINITY = tl.constexpr(SCORE_CUTOFF), tl.constexpr(float("inf"))
_BISECTIONS = tl.constexpr(24)


@triton.jit
def adjust(records, logits, history, biases, masks, scores, peaks, vocabulary: tl.constexpr, block: tl.constexpr):
    """Writes scores, and the best of this block: infinity if a logit is not finite.

    A token's history is twice its count in the output, plus one if it is in the prompt.
    """
    draw, token = tl.program_id(0), tl.program_id(1) * block + tl.arange(0, block)
    record, inside = records + draw * WORDS, token < vocabulary
    score = tl.load(logits + tl.load(record + ROW) * vocabulary + token, inside, 0.0).to(tl.float32)
    finite = tl.abs(score) < _INFINITY
    if tl.load(record + HAS_HISTORY) != 0:
        at = tl.load(record + SLOT) * vocabulary + token
        seen, repetition = tl.load(history + at, inside, 0), _real(record + REPETITION)
        score = tl.where(seen > 0, tl.where(score > 0, score / repetition, score * repetition), score)
        score -= tl.where(seen > 1, _real(record + PRESENCE) + _real(record + FREQUENCY) * (seen // 2), 0.0)
        score += tl.load(biases + at, inside, 0.0)
    if tl.load(record + HAS_MASK) != 0:
        word = tl.load(masks + draw * ((vocabulary + 31) // 32) + token // 32, inside, 0)
        score = tl.where((word >> (token % 32)) & 1 != 0, score, -_INFINITY)
    score = tl.where(inside, score, -_INFINITY)
    tl.store(scores + draw * vocabulary + token, score, inside)
    tl.store(peaks + draw * tl.num_programs(1) + tl.program_id(1), tl.max(tl.where(finite, score, _INFINITY)))


@triton.jit
def find_cutoff(
    records, scores, peaks, bests, cutoffs, vocabulary: tl.constexpr, block: tl.constexpr, blocks: tl.constexpr
):
    """Writes the row's best score, and the lowest scaled gap to it that the filters keep."""
    draw, part = tl.program_id(0), tl.arange(0, blocks)
    record, row, used = records + draw * WORDS, scores + draw * vocabulary, (vocabulary + block - 1) // block
    best = tl.max(tl.load(peaks + draw * used + part, part < used, -_INFINITY))
    cooling, top_k, top_p = _real(record + COOLING), tl.load(record + TOP_K), _real(record + TOP_P)
    cutoff = tl.full([], _SCORE_CUTOFF, tl.float32)
    if top_k > 0:
        cutoff = _bisect(row, best, cooling, cutoff, top_k.to(tl.float32), 0.0, vocabulary, block)
    if top_p < 1:
        mass = top_p * _measure(row, best, cooling, cutoff, 1.0, vocabulary, block)
        cutoff = _bisect(row, best, cooling, cutoff, mass, 1.0, vocabulary, block)
    tl.store(bests + draw, best)
    tl.store(cutoffs + draw, tl.maximum(cutoff, _real(record + MIN_GAP)))


@triton.jit
def race(records, scores, bests, cutoffs, leads, leaders, vocabulary: tl.constexpr, block: tl.constexpr):
    """Writes this block's winner and its lead. A cooling of zero stands for a greedy draw."""
    draw, token = tl.program_id(0), tl.program_id(1) * block + tl.arange(0, block)
    record = records + draw * WORDS
    lead, cooling = tl.load(scores + draw * vocabulary + token, token < vocabulary, -_INFINITY), _real(record + COOLING)
    if cooling > 0:
        gap = (lead - tl.load(bests + draw)) * cooling
        noise = _gumbel(tl.load(record + FIRST_KEY), tl.load(record + SECOND_KEY), token)
        lead = tl.where(gap >= tl.load(cutoffs + draw), gap + noise, -_INFINITY)
    at = draw * tl.num_programs(1) + tl.program_id(1)
    tl.store(leads + at, tl.max(lead))
    tl.store(leaders + at, tl.min(tl.where(lead == tl.max(lead), token, vocabulary)))


@triton.jit
def conclude(
    records,
    bests,
    leads,
    leaders,
    history,
    newest,
    results,
    vocabulary: tl.constexpr,
    block: tl.constexpr,
    blocks: tl.constexpr,
):
    """Writes the token, or a failure, for the host; and always a valid token for the step that is already queued."""
    draw, part = tl.program_id(0), tl.arange(0, blocks)
    record, used = records + draw * WORDS, (vocabulary + block - 1) // block
    lead = tl.load(leads + draw * used + part, part < used, -_INFINITY)
    leader = tl.load(leaders + draw * used + part, part < used, vocabulary)
    token = tl.minimum(tl.min(tl.where(lead == tl.max(lead), leader, vocabulary)), vocabulary - 1)
    best, slot = tl.load(bests + draw), tl.load(record + SLOT)
    tl.store(
        results + draw, tl.where(best == _INFINITY, NOT_FINITE, tl.where(best > -_INFINITY, token, NOTHING_ALLOWED))
    )
    tl.store(newest + slot, token)
    if tl.load(record + HAS_HISTORY) != 0:
        tl.atomic_add(history + slot * vocabulary + token, 2)


@triton.jit
def _real(word):
    return tl.load(word).to(tl.float32, bitcast=True)


@triton.jit
def _bisect(row, best, cooling, low, target, power, vocabulary: tl.constexpr, block: tl.constexpr):
    """The highest cutoff from `low` up that still measures `target`. It needs no sort."""
    high = tl.full([], 1e-6, tl.float32)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        enough = _measure(row, best, cooling, middle, power, vocabulary, block) >= target
        low, high = tl.where(enough, middle, low), tl.where(enough, high, middle)
    return low


@triton.jit
def _measure(row, best, cooling, cutoff, power, vocabulary: tl.constexpr, block: tl.constexpr):
    """Of the tokens that a cutoff keeps: their number if `power` is 0, and their mass if it is 1."""
    total = tl.zeros([block], tl.float32)
    for start in range(0, vocabulary, block):
        token = start + tl.arange(0, block)
        gap = (tl.load(row + token, token < vocabulary, -_INFINITY) - best) * cooling
        total += tl.where(gap >= cutoff, tl.exp(tl.maximum(gap, cutoff) * power), 0.0)
    return tl.sum(total)


@triton.jit
def _gumbel(first_key, second_key, token):
    """The same bits as `sampling/noise.py`."""
    bits = (token.to(tl.uint32) + first_key.to(tl.uint32, bitcast=True)) * 0x9E3779B1
    bits = (bits ^ (bits >> 16) ^ second_key.to(tl.uint32, bitcast=True)) * 0x85EBCA6B
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35
    return -tl.log(-tl.log(((bits >> 9).to(tl.float32) + 0.5) * (1 / 8388608)))
