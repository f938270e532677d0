"""Causal attention over the paged cache, with a running softmax."""

import triton
import triton.language as tl


@triton.jit
def attend(
    queries,
    keys,
    values,
    outputs,
    log_totals,
    tiles,
    positions,
    pages,
    scale,
    heads: tl.constexpr,
    kv_heads: tl.constexpr,
    size: tl.constexpr,
    page: tl.constexpr,
    block_size: tl.constexpr,
    block_queries: tl.constexpr,
    block_keys: tl.constexpr,
    splits: tl.constexpr,
):
    """One KV head of one tile: a few consecutive tokens of a sequence. A tile of no tokens is padding.

    With several splits, each covers a stretch of the context and leaves a partial result for `merge`.
    """
    kv_head, tile, split = tl.program_id(0), tiles + 3 * tl.program_id(1), tl.program_id(2)
    first, count, table = tl.load(tile), tl.load(tile + 1), pages + tl.load(tile + 2)
    if count == 0:
        return
    pair, dim = tl.arange(0, block_queries), tl.arange(0, block_size)[None, :]
    token = pair // (heads // kv_heads)
    row = (first + token) * heads + kv_head * (heads // kv_heads) + pair % (heads // kv_heads)
    wanted = (token < count)[:, None] & (dim < size)
    query = tl.load(queries + row[:, None] * size + dim, wanted, 0.0)

    position = tl.load(positions + first)
    stretch = tl.cdiv(position + count, splits * block_keys) * block_keys
    end = tl.minimum((split + 1) * stretch, position + count)
    best = tl.full([block_queries], -1e30, tl.float32)
    total, mixed = tl.zeros([block_queries], tl.float32), tl.zeros([block_queries, block_size], tl.float32)
    for start in range(split * stretch, end, block_keys):
        seen = start + tl.arange(0, block_keys)
        place = tl.load(table + seen // page, seen < end, 0).to(tl.int64) * page + seen % page
        at, written = (place[:, None] * kv_heads + kv_head) * size + dim, (seen < end)[:, None] & (dim < size)
        scores = tl.dot(query, tl.trans(tl.load(keys + at, written, 0.0))) * scale
        scores = tl.where(seen[None, :] <= position + token[:, None], scores, -1e30)
        new_best = tl.maximum(best, tl.max(scores, 1))
        weights, fade = tl.exp2(scores - new_best[:, None]), tl.exp2(best - new_best)
        value = tl.load(values + at, written, 0.0)
        mixed = tl.dot(weights.to(value.dtype), value, mixed * fade[:, None])
        total, best = total * fade + tl.sum(weights, 1), new_best

    total, row = tl.maximum(total, 1e-30), row * splits + split
    tl.store(outputs + row[:, None] * size + dim, mixed / total[:, None], wanted)
    if splits > 1:
        tl.store(log_totals + row, best + tl.log2(total), token < count)


@triton.jit
def merge(
    partials,
    log_totals,
    outputs,
    tiles,
    heads: tl.constexpr,
    size: tl.constexpr,
    block_size: tl.constexpr,
    splits: tl.constexpr,
):
    """Joins the partial results of one decoded token's head."""
    tile = tiles + 3 * tl.program_id(0)
    if tl.load(tile + 1) == 0:
        return
    row, dim = tl.load(tile) * heads + tl.program_id(1), tl.arange(0, block_size)
    parts = row * splits + tl.arange(0, splits)
    log_total = tl.load(log_totals + parts)
    weights = tl.exp2(log_total - tl.max(log_total))
    partial = tl.load(partials + parts[:, None] * size + dim[None, :], dim[None, :] < size, 0.0)
    tl.store(outputs + row * size + dim, tl.sum(partial * weights[:, None], 0) / tl.sum(weights), dim < size)
