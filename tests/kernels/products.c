/* Packing, rounding of activations, and both products. */
#include "kernels/harness.h"

#include "backends/weights/pack.h"
#include "base/half.h"
#include "support/random_weight.h"

#include <math.h>

typedef struct arguments {
    tw_weight weight;
    tw_layout layout;
    tw_product product;
    size_t panels;
    float step;
} arguments;

enum {
    ROUNDED = 1 << 8,
    ZERO_POINTS = 1 << 9,
    CODED = 1 << 10,
    INT4_HEAD = 1 << 11,
    PAIRS = 1 << 12
};

/* A variant is a storage or, with CODED, GGUF's number for a type. */
static tw_weight draw_weight(trial *t, const kernel_case *self, size_t inputs, size_t outputs) {
    const uint32_t type = self->variant & 0xff;
    if (self->variant & CODED) {
        const tw_coding *coding = tw_coding_find(type);
        return test_random_coded(&t->arena, coding, (uint32_t)outputs,
                                 (uint32_t)tw_round_up(inputs, coding->unit));
    }
    return test_random_weight(&t->arena, (tw_storage)type, (uint32_t)outputs,
                              (uint32_t)tw_round_up(inputs, tw_max(self->block, 1)), self->block,
                              self->variant & ZERO_POINTS);
}

static void pack(trial *t, arguments *a) {
    const size_t size = tw_layout_panel_size(&a->layout);
    uint8_t *panels = guarded(a->panels * size);
    void *scratch = guarded(tw_pack_scratch(&a->layout));
    for (size_t i = 0; i < a->panels; i++)
        tw_pack_panel(&a->weight, &a->layout, i * TW_PANEL, scratch, panels + i * size);
    /* Packing keeps a file's size, but for the padding of outputs. */
    if (a->weight.coding)
        assert_true(size <= tw_weight_row_size(&a->weight) * TW_PANEL * 104 / 100);
    a->product.panel = panels;
    t->work = (double)a->product.rows * a->weight.outputs * a->weight.inputs;
}

static void prepare_product(trial *t, const kernel_case *self) {
    arguments *a = t->arguments = TW_ARENA_NEW(&t->arena, arguments, 1);
    const size_t rows = test_random() % 10 ? draw(t, 1, test_random() % 2 ? 4 : 20, t->timed_rows)
                                           : draw(t, 45, 60, t->timed_rows),
                 outputs = draw(t, 1, rows <= TW_ABREAST_ROWS ? TW_ABREAST * TW_PANEL : 80, 256);
    a->weight = draw_weight(t, self, draw(t, 1, test_random() % 4 ? 300 : 1400, 2048), outputs);
    const size_t inputs = a->weight.inputs;
    const bool is_head = self->variant & INT4_HEAD;
    a->layout =
        tw_pack_layout(&a->weight, is_head ? TWITE_QUANTIZE_INT4 : TWITE_QUANTIZE_NONE, is_head);
    float *input = guarded_random(rows * inputs, 1);
    if (!t->timed_rows && a->weight.block && test_random() % 4 == 0) {
        /* The largest products there are, all of one sign. */
        if (a->weight.coding && test_random() % 2)
            test_fill_largest_codes(&a->weight);
        else
            memset((void *)a->weight.data.data, test_random() % 2 ? 0x80 : 0x77,
                   a->weight.data.size);
        for (size_t i = 0; i < rows * inputs; i++) input[i] = -1;
        a->step = -1 / tw_lowest_activation(&a->layout);
    }
    /* Levels may round these or not, so they are a little off numbers that bf16 has. */
    for (size_t i = 0; self->variant & PAIRS && i < rows * inputs; i++)
        input[i] = tw_bf16_to_f32((uint16_t)(tw_load_u32(&input[i]) >> 16)) *
                   (1 + test_random_float() * 1e-6f);
    a->panels = tw_divide_up(outputs, TW_PANEL);
    /* Terms are at most 4 / sqrt(inputs), and each addition rounds by 2^-24 of the sum so far. */
    set_output(t, rows * (outputs + 3), 2e-5f, 5e-5f);
    a->product = (tw_product){.layout = &a->layout,
                              .rows = rows,
                              .input = input,
                              .input_stride = inputs,
                              .may_round = self->variant & PAIRS,
                              .output = t->output,
                              .output_stride = outputs + 3,
                              .group_stride = rows,
                              .scratch = guarded(tw_product_scratch(rows) * sizeof(float))};
    pack(t, a);
    if (!(self->variant & ROUNDED)) return;
    tw_group *groups = guarded(tw_group_count(&a->layout) * rows * sizeof *groups);
    for (size_t row = 0; row < rows; row++)
        tw_scalar_kernels.quantize(&a->layout, input + row * inputs, a->step, groups + row, rows);
    a->product.groups = groups;
}

static void multiply(const tw_kernels *kernels, const arguments *a, tw_product product) {
    for (size_t i = 0; i < a->panels; i++, product.output += TW_PANEL) {
        product.columns = tw_min(TW_PANEL, a->weight.outputs - i * TW_PANEL);
        (product.groups ? kernels->integer_product : kernels->float_product)(&product);
        product.panel += tw_layout_panel_size(&a->layout);
    }
}

static void run_product(const tw_kernels *kernels, const trial *t) {
    const arguments *a = t->arguments;
    multiply(kernels, a, a->product);
}

static void multiply_abreast(const tw_kernels *kernels, const arguments *a, tw_product product) {
    tw_product products[TW_ABREAST];
    for (size_t i = 0; i < a->panels; i++, product.output += TW_PANEL) {
        product.columns = tw_min(TW_PANEL, a->weight.outputs - i * TW_PANEL);
        products[i] = product;
        product.panel += tw_layout_panel_size(&a->layout);
    }
    kernels->products_abreast(products, a->panels);
}

/* A row alone, or a few with the panels abreast. */
static void run_by_rows(const tw_kernels *kernels, const trial *t) {
    const arguments *a = t->arguments;
    const bool can_go_abreast = kernels->products_abreast &&
                                (a->product.groups || !tw_storage_is_integer(a->layout.storage));
    for (size_t row = 0; row < a->product.rows;) {
        const size_t abreast = can_go_abreast ? test_random() % (TW_ABREAST_ROWS + 1) : 0;
        tw_product product = a->product;
        product.rows = tw_min(tw_max(abreast, 1), a->product.rows - row);
        if (product.groups) product.groups += row;
        product.input += row * product.input_stride;
        product.output += row * product.output_stride;
        (abreast ? multiply_abreast : multiply)(kernels, a, product);
        row += product.rows;
    }
}

/* Replaces float weights by what they were quantized to: at 6 bits, within two steps, as the fit
 * may clip. */
static void take_quantized(const arguments *a, size_t output, float *weights) {
    const uint8_t *panel = a->product.panel + output / TW_PANEL * tw_layout_panel_size(&a->layout);
    const double step = 2 / sqrt(a->weight.inputs) / 31;
    TW_EACH_SECTION (section, &a->layout) {
        float values[TW_MAX_SECTION];
        const size_t count = tw_panel_read(&a->layout, panel, &section, output % TW_PANEL, values);
        for (size_t i = 0; i < count; i++)
            assert_near("quantized", i, values[i], weights[section.first + i], 2 * step);
        memcpy(weights + section.first, values, count * sizeof *values);
    }
}

/* In doubles, from the weights as they were before packing. */
static void check_twin(const trial *t) {
    const arguments *a = t->arguments;
    const tw_product *p = &a->product;
    float *weights = guarded(a->weight.inputs * sizeof *weights);
    for (size_t output = 0; output < a->weight.outputs; output++) {
        tw_weight_read_row(&a->weight, output, weights);
        if (a->layout.bits && !tw_storage_is_integer(a->weight.storage))
            take_quantized(a, output, weights);
        for (size_t row = 0; row < p->rows; row++) {
            double sum = 0;
            for (size_t i = 0; i < a->weight.inputs; i++) {
                const float input = p->input[row * p->input_stride + i];
                double x = input;
                if (p->groups) {
                    const size_t size = tw_group_inputs(p->layout),
                                 block = i % size / tw_rounding_block(p->layout);
                    const tw_group *group = &p->groups[i / size * p->rows + row];
                    const double scale =
                        (double)group->row_scale * tw_group_factor(p->layout, group, block);
                    x = scale * group->integers[i % size];
                    if (output == 0) assert_near("rounding", i, x, input, scale * 0.5001);
                }
                sum += x * weights[i];
            }
            const size_t index = row * p->output_stride + output;
            assert_near("twin", index, t->output[index], sum,
                        t->absolute + t->relative * fabs(sum));
        }
    }
}

static void prepare_quantize(trial *t, const kernel_case *self) {
    arguments *a = t->arguments = TW_ARENA_NEW(&t->arena, arguments, 1);
    a->weight = draw_weight(t, self, draw(t, 1, 700, 2048), 1);
    a->layout = tw_pack_layout(&a->weight, TWITE_QUANTIZE_NONE, false);
    const size_t inputs = a->weight.inputs;
    static const float sizes[] = {1, 1e30f, 1e-30f, 1e-40f, 0},
                       oddities[] = {0, 1000, INFINITY, NAN};
    float *input = guarded_random(inputs, sizes[draw(t, 0, TW_COUNT(sizes) - 1, 0)]);
    input[draw(t, 0, inputs - 1, 0)] = oddities[draw(t, 0, TW_COUNT(oddities) - 1, 0)];
    a->product.input = input;
    a->step =
        (float)draw(t, 0, 2, 0) / 128.4f; /* none, one at which groups saturate, an ample one */
    set_output(t, tw_group_count(&a->layout) * sizeof(tw_group) / sizeof(float), 0, 0);
    t->work = (double)inputs;
}

static void run_quantize(const tw_kernels *kernels, const trial *t) {
    const arguments *a = t->arguments;
    kernels->quantize(&a->layout, a->product.input, a->step, (tw_group *)t->output, 1);
}

#define PRODUCT(name, variant, block)                                                              \
    { name, prepare_product, run_product, run_by_rows, check_twin, variant, block }
#define QUANTIZE(name, storage, block)                                                             \
    { name, prepare_quantize, run_quantize, NULL, NULL, storage, block }

#define GGUF(name, type)                                                                           \
    PRODUCT("integer " name, ROUNDED | CODED | (type), 0), PRODUCT("float " name, CODED | (type), 0)

const kernel_case product_cases[] = {
    QUANTIZE("quantize", TW_STORAGE_I8, 0),
    QUANTIZE("quantize/32", TW_STORAGE_I8, 32),
    QUANTIZE("quantize/32 coarse", TW_STORAGE_I4, 32),
    QUANTIZE("quantize Q4_K", CODED | 12, 0),
    QUANTIZE("quantize Q2_K", CODED | 10, 0),
    QUANTIZE("quantize/64", TW_STORAGE_I2, 64),
    PRODUCT("integer i8", ROUNDED | TW_STORAGE_I8, 0),
    PRODUCT("integer i4", ROUNDED | TW_STORAGE_I4, 0),
    PRODUCT("integer i2", ROUNDED | TW_STORAGE_I2, 0),
    PRODUCT("integer i8/32", ROUNDED | TW_STORAGE_I8, 32),
    PRODUCT("integer i4/32", ROUNDED | TW_STORAGE_I4, 32),
    PRODUCT("integer i4/128", ROUNDED | TW_STORAGE_I4, 128),
    PRODUCT("integer i4/256", ROUNDED | TW_STORAGE_I4, 256),
    PRODUCT("integer i2/32", ROUNDED | TW_STORAGE_I2, 32),
    PRODUCT("integer i2/64", ROUNDED | TW_STORAGE_I2, 64),
    PRODUCT("integer i6/32", ROUNDED | INT4_HEAD | TW_STORAGE_F32, 0),
    PRODUCT("float i6/32", INT4_HEAD | TW_STORAGE_F32, 0),
    PRODUCT("float f32", TW_STORAGE_F32, 0),
    PRODUCT("float f16", TW_STORAGE_F16, 0),
    PRODUCT("float bf16", TW_STORAGE_BF16, 0),
    PRODUCT("float bf16 pairs", PAIRS | TW_STORAGE_BF16, 0),
    PRODUCT("float i8", TW_STORAGE_I8, 0),
    PRODUCT("float i4 zero points", ZERO_POINTS | TW_STORAGE_I4, 0),
    PRODUCT("float i4/32", TW_STORAGE_I4, 32),
    PRODUCT("float i4/16", TW_STORAGE_I4, 16),
    PRODUCT("float i2/128", TW_STORAGE_I2, 128),
    GGUF("Q4_0", 2),
    GGUF("Q4_1", 3),
    GGUF("Q5_0", 6),
    GGUF("Q5_1", 7),
    GGUF("Q8_0", 8),
    GGUF("Q2_K", 10),
    GGUF("Q3_K", 11),
    GGUF("Q4_K", 12),
    GGUF("Q5_K", 13),
    GGUF("Q6_K", 14),
    GGUF("IQ4_NL", 20),
    GGUF("IQ4_XS", 23),
    {0},
};
