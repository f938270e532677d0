// Causal attention over a paged float16 cache.
#pragma once

#include <stddef.h>

#include "vectors.h"

enum { PAGE = 16, MAX_QUERIES = 6 };

// One KV head of one layer. Each page holds its keys as [dimension][token], then its values as
// [dimension / 16][token][dimension % 16]. Both products then read rows of 16 halves, one after another.
typedef struct {
    half *pages;
    int head_size;
} HeadCache;

// Query heads of one sequence that share a KV head, and so can share each read of the cache.
typedef struct {
    int count;
    const float *vectors[MAX_QUERIES];
    float *outputs[MAX_QUERIES];
    int lengths[MAX_QUERIES];  // how many tokens each may see; never falling
    const int32_t *page_table;
} Queries;

INLINE size_t page_halves(int head_size) { return 2 * PAGE * round_up(head_size, PAGE); }

INLINE size_t scratch_floats(int head_size, int context_length) {
    return MAX_QUERIES * ((size_t)head_size + round_up(context_length, PAGE));
}

void remember(HeadCache cache, int page, int offset, const float *key, const float *value);
void attend(HeadCache cache, const Queries *queries, float *scratch);
