#include "backends/cpu/kernels/x86/avx2_dot.h"

#define LEVEL(name) tw_avx2_##name

enum { INTEGER_TILE_ROWS = 4 };
#define UNPACKING_ROWS 48

INLINE size_t integer_tile_vectors(size_t rows) {
    return rows == 1 ? 8 : 2;
}

#include "backends/cpu/kernels/vector/float_product.h"
#include "backends/cpu/kernels/vector/integer_product.h"
#include "backends/cpu/kernels/vector/quantize.h"
