/* The CPU back end's arithmetic: one table of functions for each CPU level.
 *
 * A kernel never allocates, locks or fails. It sums in an order fixed by input index and position,
 * so a row's result is the same bits whatever other rows come with it. scalar.c defines what each
 * one computes; vector/ holds the loops that all other levels share.
 */
#pragma once

#include "backends/cpu/kernels/group.h"
#include "backends/cpu/kernels/head.h"
#include "base/cpu.h"
#include "graph/adapter.h"
#include "graph/fuse.h"

/* Rows of activations times one panel. */
typedef struct tw_product {
    const tw_layout *layout;
    const uint8_t *panel; /* aligned to 64 bytes */
    size_t rows;
    const tw_group *groups; /* for the integer product: [groups][rows] */
    size_t group_stride;
    const float *input; /* for the float product */
    size_t input_stride;
    bool may_round; /* the input, to bf16 before bf16 weights */
    float *output;
    size_t output_stride;
    size_t columns; /* outputs to store: all of the panel's, except in a matrix's last */
    float *scratch; /* tw_product_scratch() floats, aligned to 64 bytes */
} tw_product;

/* More panels do worse on Zen 3, and more rows are bound by arithmetic. */
enum { TW_ABREAST = 4, TW_ABREAST_ROWS = 2 };

enum { TW_SECTION_SCALES = TW_MAX_SECTION / TW_MIN_BLOCK * TW_PANEL };

/* Sums for an even number of rows, then a section's scales, offsets and bytes. Arm's kernels put
 * both after the bytes too, twice over. */
static inline size_t tw_product_scratch(size_t rows) {
    return (tw_round_up(rows, 2) + TW_MAX_SECTION / sizeof(float)) * TW_PANEL +
           6 * (size_t)TW_SECTION_SCALES;
}

/* Rounds one row for weights in `layout`, into groups that lie `stride` apart. A block that is
 * within 128 times `step` of 0 gets that scale, so a row on an int8 grid keeps its values. */
typedef void tw_quantize_kernel(const tw_layout *layout, const float *input, float step,
                                tw_group *groups, size_t stride);
typedef void tw_product_kernel(const tw_product *product);
/* Up to TW_ABREAST products of up to TW_ABREAST_ROWS, which differ only in panel, output and
 * columns, with the bits that each gives alone. Integer weights need groups. */
typedef void tw_abreast_kernel(const tw_product *products, size_t count);

/* output += input times one factor of an adapter's term. */
typedef struct tw_factor_product {
    size_t rows, inputs, outputs;
    const float *factor; /* [inputs][outputs], padded as in a term */
    const float *input;
    float *output;
    size_t input_stride, output_stride;
} tw_factor_product;

/* One row of a tw_convolution, for some channels. `before` may be `after`. */
typedef struct tw_convolution_step {
    size_t channels, taps;
    size_t stride; /* between taps, in the weights and the state */
    const float *weights, *input, *before;
    float *after, *output;
} tw_convolution_step;

enum { TW_DELTA_COLUMNS = 64 }; /* with keys of 128, 32 KB of memory */

/* One row of a tw_delta_rule, for some columns of one head. `before` may be `after`. */
typedef struct tw_delta_step {
    size_t key_size, columns;
    const float *query, *key, *value;
    float decay, beta;
    const float *before; /* [key size][columns] */
    float *after, *output;
} tw_delta_step;

/* `count` runs of `length` elements. Each operand has its own distance between runs. */
typedef struct tw_runs {
    uint32_t count, length;
    int32_t output_stride, strides[2];
    uint8_t steps[2]; /* between an input's elements: 1, or 0 to repeat the first */
} tw_runs;

/* A function of one input ignores `b`. Runs are done in order, and `a` may be the output. */
typedef void tw_map_kernel(const tw_runs *runs, const float *a, const float *b, float *output);

/* The element-wise functions that have kernels. */
typedef enum tw_map {
    TW_MAP_COPY, /* moves bits, so it serves every type */
    TW_MAP_NEGATE,
    TW_MAP_EXP,
    TW_MAP_TANH,
    TW_MAP_SIGMOID,
    TW_MAP_GELU,
    TW_MAP_GELU_TANH,
    TW_MAP_SILU,
    TW_MAP_SIN,
    TW_MAP_COS,
    TW_MAP_ADD, /* from here on there are two inputs */
    TW_MAP_SUBTRACT,
    TW_MAP_MULTIPLY,
    TW_MAP_DIVIDE,
    TW_MAP_MINIMUM,
    TW_MAP_MAXIMUM,
    TW_MAP_SILU_GATE, /* silu(a) * b */
    TW_MAP_GELU_GATE, /* gelu_tanh(a) * b */
    TW_MAP_COUNT,
} tw_map;

typedef struct tw_kernels {
    const char *name;

    tw_quantize_kernel *quantize;
    tw_product_kernel *integer_product;
    tw_product_kernel *float_product;    /* takes every layout */
    tw_abreast_kernel *products_abreast; /* NULL where one panel at a time keeps memory busy */
    void (*add_product)(const tw_factor_product *product);

    void (*attend)(const tw_span *span);
    void (*merge)(tw_mixes total, tw_mixes next, size_t rows, size_t columns);
    tw_magnitude (*measure)(const float *input, size_t count);
    /* To 16-bit integers, which the products must fit, and a 0 after an odd count. */
    void (*round_to_pairs)(const float *input, size_t count, float factor, void *pairs);

    void (*rms_norm)(const float *input, const float *gain, size_t count, float epsilon,
                     float *output);
    float (*sum)(const float *input, size_t count);
    void (*round_to_grid)(const tw_grid *grid, const float *input, size_t count, float *output);
    tw_map_kernel *maps[TW_MAP_COUNT];
    /* `inputs` are as those of TW_FUSED_ROTATION. */
    void (*rotate)(const tw_rotation *rotation, const float *const *inputs, float *output);

    void (*convolve)(const tw_convolution_step *step);
    void (*delta_rule)(const tw_delta_step *step);
} tw_kernels;

/* Every level gives its functions these names, so none can leave a kernel out. `base`,
 * `integers` and `floats` are the levels whose rounding and products it takes; `abreast` is its
 * `products_abreast`, or NULL. */
#define TW_KERNEL_TABLE(level, base, integers, floats, abreast)                                    \
    {                                                                                              \
        .name = #level, .quantize = tw_##base##_quantize,                                          \
        .integer_product = tw_##integers##_integer_product,                                        \
        .float_product = tw_##floats##_float_product, .products_abreast = (abreast),               \
        .attend = attend, .merge = merge, .measure = measure, .round_to_pairs = round_to_pairs,    \
        .rms_norm = rms_norm, .round_to_grid = round_to_grid, .sum = sum_row,                      \
        .add_product = add_product, .rotate = rotate, .convolve = convolve,                        \
        .delta_rule = delta_rule,                                                                  \
        .maps = {                                                                                  \
            map_copy,      map_negate, map_exp,     map_tanh,    map_sigmoid,   map_gelu,          \
            map_gelu_tanh, map_silu,   map_sin,     map_cos,     map_add,       map_subtract,      \
            map_multiply,  map_divide, map_minimum, map_maximum, map_silu_gate, map_gelu_gate},    \
    }

/* The product kernels take long to compile, so each level has them in a file of their own. */
#define TW_DECLARE_LEVEL(level)                                                                    \
    tw_quantize_kernel tw_##level##_quantize;                                                      \
    tw_product_kernel tw_##level##_integer_product, tw_##level##_float_product;                    \
    extern const tw_kernels tw_##level##_kernels

TW_DECLARE_LEVEL(scalar);
TW_DECLARE_LEVEL(avx2);
TW_DECLARE_LEVEL(avxvnni);
TW_DECLARE_LEVEL(avx512);
TW_DECLARE_LEVEL(avx512bf16);
TW_DECLARE_LEVEL(neon);
TW_DECLARE_LEVEL(dotprod);
TW_DECLARE_LEVEL(i8mm);
tw_abreast_kernel tw_avx2_products_abreast;
tw_product_kernel tw_neon_few_rows_integer_product, tw_dotprod_few_rows_integer_product,
    tw_neon_staged_product, tw_dotprod_staged_product, tw_dotprod_little_staged_product,
    tw_i8mm_staged_product;

static inline const tw_kernels *tw_kernels_for(tw_cpu_level level) {
    static const tw_kernels *const tables[TW_CPU_LEVELS] = {
        &tw_scalar_kernels,
#if defined(__x86_64__)
        &tw_avx2_kernels,
        &tw_avxvnni_kernels,
        &tw_avx512_kernels,
        &tw_avx512bf16_kernels,
#elif defined(__aarch64__)
        &tw_neon_kernels,
        &tw_dotprod_kernels,
        &tw_i8mm_kernels,
#endif
    };
    return tables[level];
}
