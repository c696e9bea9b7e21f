#include "backends/cpu/kernels/x86/avx2_dot.h"

#define LEVEL(name) tw_avx2_##name

#include "backends/cpu/kernels/vector/abreast_product.h"
