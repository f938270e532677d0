// Within a block the sums are exact integers, so a row's result does not depend on which rows are beside it.
#include "matmul.h"

#ifndef TR
#define TR 4
#endif
enum { TILE_ROWS = TR, STRIP_VECTORS = BLOCK_OUTPUTS / LANES };

#ifdef USE_AVX2

INLINE void dot_block(int rows, const Block *block, const int16_t *x, int width, ints sums[][STRIP_VECTORS]) {
    UNROLLED for (int pair = 0; pair < BLOCK_PAIRS; pair++) {
        const __m128i *weights = (const __m128i *)block->values[pair];
        __m256i low = _mm256_cvtepi8_epi16(_mm_loadu_si128(weights));
        __m256i high = _mm256_cvtepi8_epi16(_mm_loadu_si128(weights + 1));
        UNROLLED for (int row = 0; row < rows; row++) {
            int32_t both;
            memcpy(&both, x + row * width + 2 * pair, sizeof both);
            sums[row][0] += (ints)_mm256_madd_epi16(low, _mm256_set1_epi32(both));
            sums[row][1] += (ints)_mm256_madd_epi16(high, _mm256_set1_epi32(both));
            // Without this the compiler regroups the additions, and runs out of registers.
            __asm__("" : "+x"(sums[row][0]), "+x"(sums[row][1]));
        }
    }
}

#else

INLINE void dot_block(int rows, const Block *block, const int16_t *x, int width, ints sums[][STRIP_VECTORS]) {
    for (int row = 0; row < rows; row++, x += width) {
        int32_t sum[BLOCK_OUTPUTS] = {0};
        for (int pair = 0; pair < BLOCK_PAIRS; pair++)
            for (int output = 0; output < BLOCK_OUTPUTS; output++) {
                const int8_t *weights = block->values[pair][output];
                sum[output] += weights[0] * x[2 * pair] + weights[1] * x[2 * pair + 1];
            }
        memcpy(sums[row], sum, sizeof sum);
    }
}

#endif

// Asks memory for the next strip a little at a time, spread over all the work on this one.
typedef struct {
    uintptr_t address;
    int bytes_per_block;
} Lookahead;

INLINE void look_ahead(Lookahead *ahead) {
    for (int offset = 0; offset < ahead->bytes_per_block; offset += CACHE_LINE)
        __builtin_prefetch((const void *)(ahead->address + offset));
    ahead->address += ahead->bytes_per_block;
}

INLINE void write_row(const Product *product, int row, int strip, const floats totals[STRIP_VECTORS]) {
    UNROLLED for (int part = 0; part < STRIP_VECTORS; part++) {
        int output = strip * BLOCK_OUTPUTS + part * LANES;
        float *to = product->outputs + (size_t)row * product->stride + output;
        floats base = product->accumulate ? load(to) : splat(0);
        if (product->weights.bias) base += load(product->weights.bias + output);
        store(to, multiply_add(totals[part], splat(product->inputs.scales[row]), base));
    }
}

// `rows` is a constant wherever this is inlined, which keeps the sums in registers.
INLINE void multiply_tile(int rows, const Product *product, int first_row, int strip, Lookahead *ahead) {
    int width = product->inputs.width;
    const Block *block = product->weights.blocks + (size_t)strip * (width / BLOCK_INPUTS);
    const int16_t *x = product->inputs.values + (size_t)first_row * width;
    floats totals[TILE_ROWS][STRIP_VECTORS] = {0};
    for (int input = 0; input < width; input += BLOCK_INPUTS, block++) {
        ints sums[TILE_ROWS][STRIP_VECTORS] = {0};
        look_ahead(ahead);
        dot_block(rows, block, x + input, width, sums);
        UNROLLED for (int part = 0; part < STRIP_VECTORS; part++) {
            floats scales = load_halves(block->scales + part * LANES);
            UNROLLED for (int row = 0; row < rows; row++)
                totals[row][part] =
                    multiply_add(__builtin_convertvector(sums[row][part], floats), scales, totals[row][part]);
        }
    }
    UNROLLED for (int row = 0; row < rows; row++) write_row(product, first_row + row, strip, totals[row]);
}

static void multiply_strips(const void *context, int begin, int end, int thread) {
    const Product *product = context;
    size_t strip_bytes = packed_size(BLOCK_OUTPUTS, product->inputs.width);
    int bytes_per_block = divide_up(sizeof(Block), divide_up(product->rows, TILE_ROWS));
    for (int strip = begin; strip < end; strip++) {
        Lookahead ahead = {(uintptr_t)product->weights.blocks + (strip + 1) * strip_bytes, bytes_per_block};
        for (int row = 0; row < product->rows; row += TILE_ROWS) {
            switch (product->rows - row) {
                case 1: multiply_tile(1, product, row, strip, &ahead); break;
                case 2: multiply_tile(2, product, row, strip, &ahead); break;
                case 3: multiply_tile(3, product, row, strip, &ahead); break;
#if TR > 4
                case 4: multiply_tile(4, product, row, strip, &ahead); break;
#endif
#if TR > 5
                case 5: multiply_tile(5, product, row, strip, &ahead); break;
#endif
                default: multiply_tile(TILE_ROWS, product, row, strip, &ahead);
            }
        }
    }
}

void multiply(Pool *pool, const Product *product) {
    pool_run(pool, multiply_strips, product, divide_up(product->width, BLOCK_OUTPUTS));
}
