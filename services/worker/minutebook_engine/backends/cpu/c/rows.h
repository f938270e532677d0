// What is done to one token's row between the matrix products.
#pragma once

#include "vectors.h"

INLINE void rms_norm(float *to, const float *x, const float *weight, int size, float epsilon) {
    floats squares = splat(0);
    int i = 0;
    for (; i + LANES <= size; i += LANES) squares = multiply_add(load(x + i), load(x + i), squares);
    float total = sum_of(squares);
    for (; i < size; i++) total += x[i] * x[i];
    float scale = 1 / sqrtf(total / size + epsilon);
    for (i = 0; i < size; i++) to[i] = x[i] * scale * weight[i];
}

// A rotation is the cosines of a position's angles, then their sines.
INLINE void find_rotation(float *rotation, int position, const float *frequencies, int pairs) {
    for (int i = 0; i < pairs; i++) {
        rotation[i] = cosf(position * frequencies[i]);
        rotation[pairs + i] = sinf(position * frequencies[i]);
    }
}

INLINE void rotate(float *restrict head, const float *restrict rotation, int pairs) {
    for (int i = 0; i < pairs; i++) {
        float low = head[i], high = head[pairs + i], cosine = rotation[i], sine = rotation[pairs + i];
        head[i] = low * cosine - high * sine;
        head[pairs + i] = high * cosine + low * sine;
    }
}

INLINE void swiglu(float *to, const float *gate, const float *up, int size) {
    int i = 0;
    for (; i + LANES <= size; i += LANES)
        store(to + i, load(gate + i) / (1.0f + exponential(-load(gate + i))) * load(up + i));
    for (; i < size; i++) to[i] = gate[i] / (1 + expf(-gate[i])) * up[i];
}
