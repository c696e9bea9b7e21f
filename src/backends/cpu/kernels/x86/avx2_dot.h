/* AVX2's dot product of bytes. */
#pragma once

#include "backends/cpu/kernels/x86/avx2.h"

/* The multiply here adds pairs of products in 16 bits, with saturation. Weights of up to 4 bits
 * leave room to keep a whole strip's sum there, and those of 5 half of it. 8-bit weights would
 * overflow even a pair, so they lose their bias and hand their sign to the activation, and need no
 * offset. */
typedef words dot_weights;

enum { DOT_QUADS = 1 };
#define RUN_QUADS(bits) ((bits) == 5 ? 4 : TW_STRIP_QUADS)

typedef ints dot_inputs;

INLINE dot_inputs dot_load(const int8_t *integers) {
    return splat_int(tw_load_i32(integers));
}

/* Signs are split off in dot(): rows still share that work, and a wide tile does not spill. */
INLINE dot_weights dot_prepare(const words *codes, unsigned bits) {
    (void)bits;
    return *codes;
}

INLINE ints dot_offset(int32_t offset, unsigned bits) {
    return splat_int(bits == 8 ? 0 : offset);
}

INLINE ints dot_begin(ints sum, unsigned bits) {
    return bits > 5 ? sum : splat_int(0);
}

INLINE ints widen_pairs(__m256i pairs) {
    return (ints)_mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
}

INLINE __m256i multiply_pairs(dot_weights weights, ints x, unsigned bits) {
    if (bits < 8) return _mm256_maddubs_epi16((__m256i)weights, (__m256i)x);
    const __m256i centred = (__m256i)(weights ^ 0x80808080);
    return _mm256_maddubs_epi16(_mm256_abs_epi8(centred), _mm256_sign_epi8((__m256i)x, centred));
}

/* The assembly keeps gcc from putting off the additions and spilling a strip's products, and from
 * copying each 16-bit sum. */
INLINE ints dot(ints partial, dot_weights weights, ints x, unsigned bits) {
    const __m256i pairs = multiply_pairs(weights, x, bits);
    if (bits > 5) {
        partial += widen_pairs(pairs);
        __asm__("" : "+x"(partial));
    } else {
        __asm__("vpaddw %1, %0, %0" : "+x"(partial) : "x"(pairs));
    }
    return partial;
}

/* The assembly would add the 0 that begins a run. */
#define DOT_IN_RUN(step, partial, weights, x, bits)                                                \
    ((step) || (bits) > 5 ? dot(partial, weights, x, bits) : (ints)multiply_pairs(weights, x, bits))

INLINE ints dot_end(ints sum, ints partial, unsigned bits) {
    return bits > 5 ? partial : sum + widen_pairs((__m256i)partial);
}
