"""What is done to one token's row between the matrix products."""

import triton
import triton.language as tl


@triton.jit
def add_and_norm(updates, residuals, weights, epsilon, width: tl.constexpr, block: tl.constexpr):
    """In place: the sum goes to `residuals`, and the normed sum to `updates`."""
    columns = tl.arange(0, block)
    at, inside = tl.program_id(0) * width + columns, columns < width
    total = tl.load(updates + at, inside, 0.0).to(tl.float32) + tl.load(residuals + at, inside, 0.0).to(tl.float32)
    tl.store(residuals + at, total, inside)
    weight = tl.load(weights + columns, inside, 0.0).to(tl.float32)
    tl.store(updates + at, total * tl.rsqrt(tl.sum(total * total) / width + epsilon) * weight, inside)


@triton.jit
def activate(gate_up, outputs, width: tl.constexpr, block: tl.constexpr):
    token, columns = tl.program_id(0), tl.program_id(1) * block + tl.arange(0, block)
    gates, inside = gate_up + token * 2 * width + columns, columns < width
    gate, up = tl.load(gates, inside, 0.0).to(tl.float32), tl.load(gates + width, inside, 0.0).to(tl.float32)
    tl.store(outputs + token * width + columns, gate * tl.sigmoid(gate) * up, inside)


@triton.jit
def rotate_and_store(
    qkv,
    queries,
    keys,
    values,
    rotations,
    places,
    query_norm,
    key_norm,
    epsilon,
    heads: tl.constexpr,
    kv_heads: tl.constexpr,
    size: tl.constexpr,
    block_heads: tl.constexpr,
    block_size: tl.constexpr,
):
    """Some heads of one token. A padding token has the place -1, and leaves the cache alone."""
    token = tl.program_id(0)
    head = (tl.program_id(1) * block_heads + tl.arange(0, block_heads))[:, None]
    dim = tl.arange(0, block_size)[None, :]
    partner_dim, in_head = (dim + size // 2) % size, dim < size
    is_query, is_value, inside = head < heads, head >= heads + kv_heads, (head < heads + 2 * kv_heads) & in_head

    source = qkv + (token * (heads + 2 * kv_heads) + head) * size
    plain = tl.load(source + dim, inside, 0.0).to(tl.float32)
    own, partner = plain, tl.load(source + partner_dim, inside, 0.0).to(tl.float32)
    if query_norm is not None:
        scale = tl.rsqrt(tl.sum(plain * plain, 1) / size + epsilon)[:, None]
        own *= scale * _norm_weight(query_norm, key_norm, is_query, dim % size)
        partner *= scale * _norm_weight(query_norm, key_norm, is_query, partner_dim)

    cosines = rotations + token * size + dim % (size // 2)
    rotated = own * tl.load(cosines) + tl.where(dim < size // 2, -partner, partner) * tl.load(cosines + size // 2)
    tl.store(queries + (token * heads + head) * size + dim, rotated, is_query & inside)

    place = tl.load(places + token).to(tl.int64)
    cached, at = inside & (head >= heads) & (place >= 0), (place * kv_heads + head - heads) * size + dim
    tl.store(keys + at, rotated, cached & (head < heads + kv_heads))
    tl.store(values + at - kv_heads * size, plain, cached & is_value)


@triton.jit
def _norm_weight(query_norm, key_norm, is_query, dim):
    return tl.where(is_query, tl.load(query_norm + dim).to(tl.float32), tl.load(key_norm + dim).to(tl.float32))
