// One block of weights times a few rows of inputs: the innermost loop, for AVX2 and for any processor.
// The sums are exact integers, so a row's result does not depend on which rows are beside it.
#pragma once

#include "quantize.h"

enum { STRIP_VECTORS = BLOCK_OUTPUTS / LANES };

#ifdef USE_AVX2

INLINE void dot_block(int rows, const Block *block, const int16_t *x, ints sums[][STRIP_VECTORS]) {
    UNROLLED for (int pair = 0; pair < BLOCK_PAIRS; pair++) {
        const __m128i *weights = (const __m128i *)block->values[pair];
        __m256i low = _mm256_cvtepi8_epi16(_mm_loadu_si128(weights));
        __m256i high = _mm256_cvtepi8_epi16(_mm_loadu_si128(weights + 1));
        UNROLLED for (int row = 0; row < rows; row++) {
            int32_t both;
            memcpy(&both, x + row * BLOCK_INPUTS + 2 * pair, sizeof both);
            sums[row][0] += (ints)_mm256_madd_epi16(low, _mm256_set1_epi32(both));
            sums[row][1] += (ints)_mm256_madd_epi16(high, _mm256_set1_epi32(both));
            // Without this the compiler regroups the additions, and runs out of registers.
            __asm__("" : "+x"(sums[row][0]), "+x"(sums[row][1]));
        }
    }
}

#else

// Plain loops, in the shape that compilers turn into widening multiplies. GCC does that only if the loop stays one.
#ifdef __clang__
#define VECTORIZED
#else
#define VECTORIZED _Pragma("GCC unroll 1")
#endif

INLINE void split_pairs(const Block *block, int16_t weights[BLOCK_INPUTS][BLOCK_OUTPUTS]) {
    for (int pair = 0; pair < BLOCK_PAIRS; pair++)
        for (int output = 0; output < BLOCK_OUTPUTS; output += LANES) {
            shorts both;
            memcpy(&both, &block->values[pair][output], sizeof both);
            shorts first = (shorts)((halves)both << 8) >> 8, second = both >> 8;
            memcpy(&weights[2 * pair][output], &first, sizeof first);
            memcpy(&weights[2 * pair + 1][output], &second, sizeof second);
        }
}

INLINE void dot_block(int rows, const Block *block, const int16_t *x, ints sums[][STRIP_VECTORS]) {
    int16_t weights[BLOCK_INPUTS][BLOCK_OUTPUTS];
    split_pairs(block, weights);
    for (int row = 0; row < rows; row++, x += BLOCK_INPUTS) {
        int32_t sum[BLOCK_OUTPUTS] = {0};
        for (int input = 0; input < BLOCK_INPUTS; input++)
            VECTORIZED for (int output = 0; output < BLOCK_OUTPUTS; output++)
                sum[output] += weights[input][output] * x[input];
        memcpy(sums[row], sum, sizeof sum);
    }
}

#endif
