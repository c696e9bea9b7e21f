#include "backends/cpu/kernels/arm/neon.h"
#include "base/cores.h"

/* No instruction adds neighbouring products, so a vector's first halves go before its second. */
INLINE ints prepare_pairs(ints cells) {
    return (ints)unzip_halves((words)cells);
}

INLINE ints dot_pairs(ints sum, ints cells, ints x) {
    sum = vmlal_laneq_s16(sum, vget_low_s16((int16x8_t)cells), (int16x8_t)x, 0);
    return vmlal_high_laneq_s16(sum, (int16x8_t)cells, (int16x8_t)x, 1);
}

INLINE ints load_byte_pairs(const void *from) {
    return (ints)vmovl_s8(vld1_s8(from));
}

INLINE size_t head_tile_vectors(size_t rows) {
    return rows <= 2 ? 8 : 4;
}

#include "backends/cpu/kernels/vector/attention.h"
#include "backends/cpu/kernels/vector/factor_product.h"
#include "backends/cpu/kernels/vector/recurrences.h"

/* With fewer rows than these, staging costs more than it saves. */
void tw_neon_integer_product(const tw_product *product) {
    (product->rows < 4 ? tw_neon_few_rows_integer_product : tw_neon_staged_product)(product);
}

void tw_dotprod_integer_product(const tw_product *product) {
    (product->rows < 9       ? tw_dotprod_few_rows_integer_product
     : tw_core_is_in_order() ? tw_dotprod_little_staged_product
                             : tw_dotprod_staged_product)(product);
}

void tw_i8mm_integer_product(const tw_product *product) {
    (product->rows < 5 ? tw_dotprod_few_rows_integer_product : tw_i8mm_staged_product)(product);
}

const tw_kernels tw_neon_kernels = TW_KERNEL_TABLE(neon, neon, neon, neon, NULL);
const tw_kernels tw_dotprod_kernels = TW_KERNEL_TABLE(dotprod, neon, dotprod, neon, NULL);
const tw_kernels tw_i8mm_kernels = TW_KERNEL_TABLE(i8mm, neon, i8mm, neon, NULL);
