#include "backends/cpu/kernels/x86/avx512.h"

INLINE ints prepare_pairs(ints cells) {
    return cells;
}

INLINE ints dot_pairs(ints sum, ints a, ints b) {
    __asm__ volatile("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}

INLINE ints load_byte_pairs(const void *from) {
    return (ints)_mm512_cvtepi8_epi16(_mm256_loadu_si256(from));
}

INLINE words pack_low_halves(words first, words second) {
    const words evens =
        (words){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} * 0x40004 + 0x20000;
    return (words)_mm512_permutex2var_epi16((__m512i)first, (__m512i)evens, (__m512i)second);
}

INLINE size_t head_tile_vectors(size_t rows) {
    (void)rows;
    return 4;
}

#include "backends/cpu/kernels/vector/attention.h"
#include "backends/cpu/kernels/vector/factor_product.h"
#include "backends/cpu/kernels/vector/recurrences.h"

const tw_kernels tw_avx512_kernels = TW_KERNEL_TABLE(avx512, avx512, avx512, avx512, NULL);
const tw_kernels tw_avx512bf16_kernels =
    TW_KERNEL_TABLE(avx512bf16, avx512, avx512, avx512bf16, NULL);
