#include "matmul.h"

#include "dot.h"

// Memory serves a core a third faster from two places at once than from one, so an item of work is a strip from each
// half of the matrix.
enum { STREAMS = 2, BLOCKS_AHEAD = 2 };

typedef struct {
    const Block *blocks;
    int first_output;
    uintptr_t upcoming;  // may lie past the matrix, as it is only prefetched
    int prefetch_per_block;
} Strip;

// With one tile of rows, weights are asked for just before their use. With more, the next strip is asked for, a little
// at a time over all the work on this one.
static Strip find_strip(const Product *product, int index) {
    int length = product->inputs.width / BLOCK_INPUTS, tiles = divide_up(product->rows, TILE_ROWS);
    const Block *blocks = product->weights.blocks + (size_t)index * length;
    size_t lead = sizeof(Block) * (tiles == 1 ? BLOCKS_AHEAD : length);
    return (Strip){blocks, index * BLOCK_OUTPUTS, (uintptr_t)blocks + lead, divide_up(sizeof(Block), tiles)};
}

INLINE void prefetch(Strip *strip) {
    for (int offset = 0; offset < strip->prefetch_per_block; offset += CACHE_LINE)
        __builtin_prefetch((const void *)(strip->upcoming + offset));
    strip->upcoming += strip->prefetch_per_block;
}

INLINE void add_block(int rows, const Block *block, const int16_t *x, floats totals[][STRIP_VECTORS]) {
    ints sums[TILE_ROWS][STRIP_VECTORS] = {0};
    dot_block(rows, block, x, sums);
    UNROLLED for (int part = 0; part < STRIP_VECTORS; part++) {
        floats scales = load_halves(block->scales + part * LANES);
        UNROLLED for (int row = 0; row < rows; row++)
            totals[row][part] = multiply_add(to_floats(sums[row][part]), scales, totals[row][part]);
    }
}

INLINE void write_row(const Product *product, int row, int first_output, const floats totals[STRIP_VECTORS]) {
    UNROLLED for (int part = 0; part < STRIP_VECTORS; part++) {
        int output = first_output + part * LANES;
        float *to = product->outputs + (size_t)row * product->stride + output;
        floats base = product->accumulate ? load(to) : splat(0);
        if (product->weights.bias) base += load(product->weights.bias + output);
        store(to, multiply_add(totals[part], splat(product->inputs.scales[row]), base));
    }
}

// `rows` is a constant wherever this is inlined, which keeps the sums in registers.
INLINE void multiply_tile(int rows, const Product *product, int first_row, Strip *strips, int strip_count) {
    floats totals[STREAMS][TILE_ROWS][STRIP_VECTORS];
    for (int s = 0; s < strip_count; s++)
        UNROLLED for (int row = 0; row < rows; row++) totals[s][row][0] = totals[s][row][1] = splat(0);
    for (int block = 0; block < product->inputs.width / BLOCK_INPUTS; block++)
        for (int s = 0; s < strip_count; s++) {
            const int16_t *x = inputs_at(&product->inputs, first_row, block);
            __asm__ volatile("" : "+r"(x));  // Or the compiler hoists the broadcasts out of this loop, and spills them.
            prefetch(&strips[s]);
            add_block(rows, strips[s].blocks + block, x, totals[s]);
        }
    for (int s = 0; s < strip_count; s++)
        UNROLLED for (int row = 0; row < rows; row++)
            write_row(product, first_row + row, strips[s].first_output, totals[s][row]);
}

static int item_count(const Product *product) { return divide_up(product->width, STREAMS * BLOCK_OUTPUTS); }

// A full tile is bound by arithmetic, and does best with one strip. A smaller one is bound by memory, and takes both.
static void multiply_item(const Product *product, int item) {
    Strip strips[STREAMS];
    int count = 0, left_over = product->rows % TILE_ROWS, tiled = product->rows - left_over;
    for (int index = item; index * BLOCK_OUTPUTS < product->width; index += item_count(product)) {
        Strip strip = find_strip(product, index);
        for (int row = 0; row < tiled; row += TILE_ROWS) multiply_tile(TILE_ROWS, product, row, &strip, 1);
        strips[count++] = strip;
    }
    switch (left_over) {
        case 1: multiply_tile(1, product, tiled, strips, count); break;
        case 2: multiply_tile(2, product, tiled, strips, count); break;
        case 3: multiply_tile(3, product, tiled, strips, count); break;
    }
}

static void multiply_items(const void *product, int begin, int end, int thread) {
    for (int item = begin; item < end; item++) multiply_item(product, item);
}

void multiply(Pool *pool, const Product *product) { pool_run(pool, multiply_items, product, item_count(product)); }
