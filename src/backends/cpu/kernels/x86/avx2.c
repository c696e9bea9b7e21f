#include "backends/cpu/kernels/x86/avx2.h"

INLINE ints prepare_pairs(ints cells) {
    return cells;
}

INLINE ints dot_pairs(ints sum, ints a, ints b) {
    return (ints)_mm256_add_epi32((__m256i)sum, _mm256_madd_epi16((__m256i)a, (__m256i)b));
}

INLINE ints load_byte_pairs(const void *from) {
    return (ints)_mm256_cvtepi8_epi16(_mm_loadu_si128(from));
}

INLINE words pack_low_halves(words first, words second) {
    const __m256i mixed =
        _mm256_packus_epi32((__m256i)(first & 0xffff), (__m256i)(second & 0xffff));
    return (words)_mm256_permute4x64_epi64(mixed, _MM_SHUFFLE(3, 1, 2, 0));
}

INLINE size_t head_tile_vectors(size_t rows) {
    return rows <= 2 ? 4 : 2;
}

#include "backends/cpu/kernels/vector/attention.h"
#include "backends/cpu/kernels/vector/factor_product.h"
#include "backends/cpu/kernels/vector/recurrences.h"

const tw_kernels tw_avx2_kernels =
    TW_KERNEL_TABLE(avx2, avx2, avx2, avx2, tw_avx2_products_abreast);
const tw_kernels tw_avxvnni_kernels = TW_KERNEL_TABLE(avxvnni, avx2, avxvnni, avx2, NULL);
