// Eight floats at a time, on any processor that GCC or Clang knows.
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>
#ifdef USE_AVX2
#include <immintrin.h>
#endif

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

enum { LANES = 8, CACHE_LINE = 64 };

typedef uint16_t half;
typedef float floats __attribute__((vector_size(32)));
typedef int32_t ints __attribute__((vector_size(32)));
typedef uint32_t bits __attribute__((vector_size(32)));
typedef int16_t shorts __attribute__((vector_size(16)));
typedef half halves __attribute__((vector_size(16)));

INLINE int divide_up(int n, int unit) { return (n + unit - 1) / unit; }
INLINE int round_up(int n, int unit) { return divide_up(n, unit) * unit; }

INLINE floats splat(float x) { return (floats){x, x, x, x, x, x, x, x}; }
INLINE floats choose(ints mask, floats yes, floats no) { return (floats)((mask & (ints)yes) | (~mask & (ints)no)); }
INLINE floats to_floats(ints x) { return __builtin_convertvector(x, floats); }
INLINE void store(float *to, floats x) { memcpy(to, &x, sizeof x); }

INLINE floats load(const float *from) {
    floats x;
    memcpy(&x, from, sizeof x);
    return x;
}

INLINE float sum_of(floats x) { return ((x[0] + x[4]) + (x[1] + x[5])) + ((x[2] + x[6]) + (x[3] + x[7])); }

INLINE float largest_of(floats x) {
    float largest = x[0];
    for (int lane = 1; lane < LANES; lane++) largest = MAX(largest, x[lane]);
    return largest;
}

#ifdef USE_AVX2

INLINE floats multiply_add(floats a, floats b, floats c) { return _mm256_fmadd_ps(a, b, c); }
INLINE floats larger(floats a, floats b) { return _mm256_max_ps(a, b); }
INLINE floats load_halves(const half *from) { return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)from)); }
INLINE half to_half(float x) { return _cvtss_sh(x, _MM_FROUND_TO_NEAREST_INT); }

#else

INLINE floats multiply_add(floats a, floats b, floats c) { return a * b + c; }
INLINE floats larger(floats a, floats b) { return choose(a > b, a, b); }

INLINE floats load_halves(const half *from) {
    halves narrow;
    memcpy(&narrow, from, sizeof narrow);
    bits wide = __builtin_convertvector(narrow, bits);
    floats size = (floats)((wide & 0x7fff) << 13) * 0x1p112f;
    bits not_finite = (bits)(size >= 65536.0f) & 0x7f800000;
    return (floats)((bits)size | not_finite | (wide & 0x8000) << 16);
}

INLINE half to_half(float x) {
    float size = fabsf(x) * 0x1p-112f;
    uint32_t word;
    memcpy(&word, &size, sizeof word);
    uint32_t rounded = (word + 0xfff + (word >> 13 & 1)) >> 13;
    return (signbit(x) ? 0x8000 : 0) | (isnan(x) ? 0x7e00 : MIN(rounded, 0x7c00));
}

#endif

INLINE float from_half(half x) { return load_halves((half[LANES]){x})[0]; }

// Adding this leaves a float's nearest integer in its low bits.
static const float ROUNDER = 0x1.8p23f;

INLINE ints nearest(floats x) { return (ints)((bits)(x + ROUNDER) - (bits)splat(ROUNDER)); }

// e to the x, as 2^n * e^r with a small r. Exactly zero below -80; NaN stays NaN.
INLINE floats exponential(floats x) {
    x = choose(x > 80.0f, splat(80), x);
    ints n = nearest(x * 1.44269504f);
    floats whole = to_floats(n);
    floats r = multiply_add(whole, splat(2.12194440e-4f), multiply_add(whole, splat(-0.693359375f), x));
    static const float taylor[] = {1.0f / 120, 1.0f / 24, 1.0f / 6, 1.0f / 2, 1, 1};
    floats series = splat(1.0f / 720);
    UNROLLED for (int term = 0; term < 6; term++) series = multiply_add(series, r, splat(taylor[term]));
    return choose(x < -80.0f, splat(0), series * (floats)(((bits)n + 127) << 23));
}
