#pragma once

#include <stdbool.h>

#include "pool.h"
#include "quantize.h"

typedef struct {
    const Block *blocks;
    const float *bias;  // NULL, or padded to whole strips
} Linear;

typedef struct {
    Linear weights;
    Activations inputs;
    int rows;
    float *outputs;
    int width;  // of a row of outputs; a whole number of strips is written
    int stride;
    bool accumulate;
} Product;

void multiply(Pool *pool, const Product *product);
