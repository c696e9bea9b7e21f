/* AVX2 with FMA and F16C: 16 registers of 8 lanes. */
#pragma once

#define LANES 8
#include "backends/cpu/kernels/vector/types.h"

#include <immintrin.h>

#define KEEP_IN_REGISTER(vector) __asm__ volatile("" : "+x"(vector))

INLINE floats multiply_add(floats a, floats b, floats c) {
    return _mm256_fmadd_ps(a, b, c);
}

/* These two give `b` if either is a NaN. */
INLINE floats minimum(floats a, floats b) {
    return _mm256_min_ps(a, b);
}

INLINE floats maximum(floats a, floats b) {
    return _mm256_max_ps(a, b);
}

INLINE ints maximum_ints(ints a, ints b) {
    return (ints)_mm256_max_epi32((__m256i)a, (__m256i)b);
}

INLINE ints round_to_ints(floats vector) {
    return (ints)_mm256_cvtps_epi32(vector);
}

#define REDUCTION(name, type, scalar, combine)                                                     \
    INLINE scalar name(type a) {                                                                   \
        a = combine(a, (type)_mm256_permute2f128_ps((__m256)a, (__m256)a, 1));                     \
        a = combine(a, (type)_mm256_permute_ps((__m256)a, _MM_SHUFFLE(1, 0, 3, 2)));               \
        return combine(a, (type)_mm256_permute_ps((__m256)a, _MM_SHUFFLE(2, 3, 0, 1)))[0];         \
    }
#define PLUS(a, b) ((a) + (b))
REDUCTION(sum_of, floats, float, PLUS)
REDUCTION(largest, floats, float, maximum)
REDUCTION(sum_of_ints, ints, int32_t, PLUS)
REDUCTION(largest_int, ints, int32_t, maximum_ints)

INLINE __m256i first_lanes(size_t count) {
    return (__m256i)((ints){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)count);
}

INLINE floats load_part(const float *from, size_t count) {
    return _mm256_maskload_ps(from, first_lanes(count));
}

INLINE void store_part(float *to, floats vector, size_t count) {
    _mm256_maskstore_ps(to, first_lanes(count), vector);
}

/* Those of `low`, then those of `high`. */
INLINE floats even_lanes(floats low, floats high) {
    const __m256d pairs = (__m256d)_mm256_shuffle_ps(low, high, _MM_SHUFFLE(2, 0, 2, 0));
    return (floats)_mm256_permute4x64_pd(pairs, _MM_SHUFFLE(3, 1, 2, 0));
}

INLINE floats load_f16(const void *from) {
    return _mm256_cvtph_ps(_mm_loadu_si128(from));
}

INLINE void store_strip(int8_t *to, const ints *vectors) {
    const __m256i low = _mm256_packs_epi32((__m256i)vectors[0], (__m256i)vectors[1]);
    const __m256i high = _mm256_packs_epi32((__m256i)vectors[2], (__m256i)vectors[3]);
    const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    _mm256_storeu_si256((void *)to,
                        _mm256_permutevar8x32_epi32(_mm256_packs_epi16(low, high), order));
}

INLINE ints load_i8(const void *from) {
    return (ints)_mm256_cvtepi8_epi32(_mm_loadl_epi64(from));
}

INLINE words look_up(words table, words codes) {
    return (words)_mm256_shuffle_epi8((__m256i)table, (__m256i)codes);
}

INLINE __m256i combine(__m256i a, __m256i b, bool add) {
    return add ? _mm256_add_epi32(a, b) : _mm256_max_epi32(a, b);
}

/* The first four lanes get the sum, or else the largest, of each part. */
INLINE ints reduce_four(const ints *parts, bool add) {
    const __m256i a = (__m256i)parts[0], b = (__m256i)parts[1], c = (__m256i)parts[2],
                  d = (__m256i)parts[3];
    const __m256i ab = combine(_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b), add);
    const __m256i cd = combine(_mm256_unpacklo_epi32(c, d), _mm256_unpackhi_epi32(c, d), add);
    const __m256i all = combine(_mm256_unpacklo_epi64(ab, cd), _mm256_unpackhi_epi64(ab, cd), add);
    return (ints)combine(all, _mm256_permute2x128_si256(all, all, 1), add);
}

INLINE size_t float_tile_vectors(size_t rows) {
    return rows == 1 ? 8 : rows <= 3 ? 4 : 2;
}
