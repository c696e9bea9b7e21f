/* AVX-512 with VNNI: 32 registers of 16 lanes. */
#pragma once

#define LANES 16
#include "backends/cpu/kernels/vector/types.h"

#include <immintrin.h>

#define KEEP_IN_REGISTER(vector) __asm__ volatile("" : "+v"(vector))

INLINE floats multiply_add(floats a, floats b, floats c) {
    return _mm512_fmadd_ps(a, b, c);
}

/* These two give `b` if either is a NaN. */
INLINE floats minimum(floats a, floats b) {
    return _mm512_min_ps(a, b);
}

INLINE floats maximum(floats a, floats b) {
    return _mm512_max_ps(a, b);
}

INLINE ints maximum_ints(ints a, ints b) {
    return (ints)_mm512_max_epi32((__m512i)a, (__m512i)b);
}

INLINE ints round_to_ints(floats vector) {
    return (ints)_mm512_cvtps_epi32(vector);
}

INLINE float sum_of(floats vector) {
    return _mm512_reduce_add_ps(vector);
}

INLINE float largest(floats vector) {
    return _mm512_reduce_max_ps(vector);
}

INLINE int32_t sum_of_ints(ints vector) {
    return _mm512_reduce_add_epi32((__m512i)vector);
}

INLINE int32_t largest_int(ints vector) {
    return _mm512_reduce_max_epi32((__m512i)vector);
}

INLINE floats load_part(const float *from, size_t count) {
    return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), from);
}

INLINE void store_part(float *to, floats vector, size_t count) {
    _mm512_mask_storeu_ps(to, (__mmask16)((1U << count) - 1), vector);
}

/* Those of `low`, then those of `high`. */
INLINE floats even_lanes(floats low, floats high) {
    const ints lanes = {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};
    return _mm512_permutex2var_ps(low, (__m512i)lanes, high);
}

INLINE floats load_f16(const void *from) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(from));
}

INLINE void store_strip(int8_t *to, const ints *vectors) {
    EACH(v, 2)
    _mm_storeu_si128((void *)(to + v * LANES), _mm512_cvtepi32_epi8((__m512i)vectors[v]));
}

INLINE ints load_i8(const void *from) {
    return (ints)_mm512_cvtepi8_epi32(_mm_loadu_si128(from));
}

INLINE words look_up(words table, words codes) {
    return (words)_mm512_shuffle_epi8((__m512i)table, (__m512i)codes);
}

INLINE __m512i combine(__m512i a, __m512i b, bool add) {
    return add ? _mm512_add_epi32(a, b) : _mm512_max_epi32(a, b);
}

/* The first four lanes get the sum, or else the largest, of each part. */
INLINE ints reduce_four(const ints *parts, bool add) {
    const __m512i a = (__m512i)parts[0], b = (__m512i)parts[1], c = (__m512i)parts[2],
                  d = (__m512i)parts[3];
    const __m512i ab = combine(_mm512_unpacklo_epi32(a, b), _mm512_unpackhi_epi32(a, b), add);
    const __m512i cd = combine(_mm512_unpacklo_epi32(c, d), _mm512_unpackhi_epi32(c, d), add);
    __m512i all = combine(_mm512_unpacklo_epi64(ab, cd), _mm512_unpackhi_epi64(ab, cd), add);
    all = combine(all, _mm512_shuffle_i32x4(all, all, _MM_SHUFFLE(1, 0, 3, 2)), add);
    return (ints)combine(all, _mm512_shuffle_i32x4(all, all, _MM_SHUFFLE(2, 3, 0, 1)), add);
}

INLINE size_t float_tile_vectors(size_t rows) {
    (void)rows;
    return 4;
}
