#include "quantize.h"

// NaN if any value is not finite, so that a broken row gives broken logits and not plausible ones.
static float peak(const float *x, int count) {
    floats largest = splat(0), poison = splat(0);
    for (int i = 0; i < count; i += LANES) {
        floats some = load(x + i);
        largest = larger(largest, larger(some, -some));
        poison += some * 0.0f;
    }
    return largest_of(largest) + sum_of(poison);
}

size_t packed_size(int outputs, int inputs) {
    return sizeof(Block) * divide_up(outputs, BLOCK_OUTPUTS) * divide_up(inputs, BLOCK_INPUTS);
}

static void pack_group(Block *block, int output, const float group[BLOCK_INPUTS]) {
    block->scales[output] = to_half(peak(group, BLOCK_INPUTS) / INT8_MAX);
    float scale = from_half(block->scales[output]), inverse = scale > 0 ? 1 / scale : 0;
    for (int i = 0; i < BLOCK_INPUTS; i += LANES) {
        ints rounded = nearest(load(group + i) * inverse);
        for (int lane = 0; lane < LANES; lane++)
            block->values[(i + lane) / 2][output][lane % 2] = MAX(-INT8_MAX, MIN(INT8_MAX, rounded[lane]));
    }
}

void pack_rows(Block *matrix, int inputs, int first, int count, const float *weights) {
    for (int row = first; row < first + count; row++, weights += inputs) {
        Block *block = matrix + (size_t)(row / BLOCK_OUTPUTS) * divide_up(inputs, BLOCK_INPUTS);
        for (int input = 0; input < inputs; input += BLOCK_INPUTS) {
            float group[BLOCK_INPUTS] = {0};
            memcpy(group, weights + input, MIN(BLOCK_INPUTS, inputs - input) * sizeof(float));
            pack_group(block++, row % BLOCK_OUTPUTS, group);
        }
    }
}

void unpack_row(const Block *matrix, int inputs, int row, float *weights) {
    const Block *strip = matrix + (size_t)(row / BLOCK_OUTPUTS) * divide_up(inputs, BLOCK_INPUTS);
    for (int input = 0, output = row % BLOCK_OUTPUTS; input < inputs; input++) {
        const Block *block = strip + input / BLOCK_INPUTS;
        weights[input] = block->values[input % BLOCK_INPUTS / 2][output][input % 2] * from_half(block->scales[output]);
    }
}

INLINE shorts narrow(ints x) {
#ifdef USE_AVX2
    return (shorts)_mm_packs_epi32(_mm256_castsi256_si128((__m256i)x), _mm256_extracti128_si256((__m256i)x, 1));
#else
    return __builtin_convertvector(x, shorts);
#endif
}

void quantize_row(const Activations *to, int row, const float *x) {
    float scale = to->scales[row] = (peak(x, to->width) + 1e-20f) / INT16_MAX, inverse = 1 / scale;
    for (int i = 0; i < to->width; i += LANES) {
        shorts rounded = narrow(nearest(load(x + i) * inverse));
        memcpy(inputs_at(to, row, i / BLOCK_INPUTS) + i % BLOCK_INPUTS, &rounded, sizeof rounded);
    }
}
