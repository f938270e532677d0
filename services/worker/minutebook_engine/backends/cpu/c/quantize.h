// The integer forms of weights and activations.
#pragma once

#include <stddef.h>

#include "vectors.h"

enum { BLOCK_OUTPUTS = 16, BLOCK_INPUTS = 32, BLOCK_PAIRS = BLOCK_INPUTS / 2, TILE_ROWS = 4 };

// A matrix is a series of strips of 16 outputs, and a strip is a series of these, in the order they are read.
// Inputs come in pairs because one instruction multiplies two neighbours and adds the products.
typedef struct {
    int8_t values[BLOCK_PAIRS][BLOCK_OUTPUTS][2];
    half scales[BLOCK_OUTPUTS];
} Block;

// A row for each token, padded with zeros to whole blocks. Each has its own scale, so none affects another.
typedef struct {
    int16_t *values;
    float *scales;
    int width;
} Activations;

// Rows are multiplied a tile at a time, so they are stored as [tile][block][row of the tile][input].
INLINE int16_t *inputs_at(const Activations *activations, int row, int block) {
    int16_t *tile = activations->values + (size_t)(row - row % TILE_ROWS) * activations->width;
    return tile + (block * TILE_ROWS + row % TILE_ROWS) * BLOCK_INPUTS;
}

size_t packed_size(int outputs, int inputs);

// Quantises `count` rows of weights into a zeroed matrix, from its row `first` on.
void pack_rows(Block *matrix, int inputs, int first, int count, const float *weights);

void unpack_row(const Block *matrix, int inputs, int row, float *weights);

// Reads `x` up to the row's padded width.
void quantize_row(const Activations *to, int row, const float *x);
