/* The kernels in plain C: the definition, the fallback and the oracle of the vector levels. */
#include "backends/cpu/kernels/kernels.h"

#include "base/half.h"
#include "graph/evaluate.h"

#include <float.h>

static float dot(const float *a, const float *b, size_t count) {
    float sum = 0;
    for (size_t i = 0; i < count; i++) sum += a[i] * b[i];
    return sum;
}

static void add_product(const tw_factor_product *product) {
    const size_t padded = tw_round_up(product->outputs, TW_TERM_ALIGN);
    for (size_t row = 0; row < product->rows; row++)
        for (size_t column = 0; column < product->outputs; column++) {
            const float *input = product->input + row * product->input_stride;
            float sum = 0;
            for (size_t i = 0; i < product->inputs; i++)
                sum += input[i] * product->factor[i * padded + column];
            product->output[row * product->output_stride + column] += sum;
        }
}

static tw_magnitude measure(const float *input, size_t count) {
    float top = 0;
    for (size_t i = 0; i < count; i++)
        if (fabsf(input[i]) > top || isnan(input[i])) top = fabsf(input[i]);
    return (tw_magnitude){top, dot(input, input, count)};
}

static void round_to_pairs(const float *input, size_t count, float factor, void *pairs) {
    for (size_t i = 0; i < tw_round_up(count, 2); i++) {
        const int16_t rounded = (int16_t)(i < count ? lrint((double)input[i] * factor) : 0);
        memcpy((int16_t *)pairs + i, &rounded, sizeof rounded);
    }
}

static tw_shares join(tw_softness *total, tw_softness next, float *values, size_t columns) {
    if (total->sum != 0) return tw_join_softness(total, next);
    *total = next;
    memset(values, 0, columns * sizeof *values);
    return (tw_shares){0, 1};
}

static void merge(tw_mixes total, tw_mixes next, size_t rows, size_t columns) {
    for (size_t row = 0; row < rows; row++, total.values += columns, next.values += columns) {
        if (next.softness[row].sum == 0) continue;
        const tw_shares shares =
            join(&total.softness[row], next.softness[row], total.values, columns);
        for (size_t i = 0; i < columns; i++)
            total.values[i] = total.values[i] * shares.before + next.values[i] * shares.next;
    }
}

/* In base 2. */
static float score(const tw_span *span, const float *query, size_t slot, float key_scale) {
    const tw_head *head = span->head;
    const tw_cache_type query_type = tw_has_pairs(head->type) ? TW_CACHE_I16 : TW_CACHE_F32;
    double sum = 0;
    for (size_t i = 0; i < head->key_size; i++)
        sum += (double)tw_cached(query_type, (const uint8_t *)query, i) *
               tw_cached(head->type, span->data + head->keys, tw_key_index(head, slot, i));
    const float plain = (float)sum * key_scale * query[head->key_cells], cap = span->soft_cap;
    return (cap > 0 ? cap * tanhf(plain / cap) : plain) * 1.44269504f;
}

/* Weights include the values' scales, and are whole numbers for a cache of pairs. `unscale` takes
 * them back to their size. */
static tw_softness soften(const tw_span *span, size_t row, float *weights, float *unscale) {
    const bool pairs = tw_has_pairs(span->head->type);
    const tw_live live = span->live[row];
    float exponents[TW_SPAN], top = -FLT_MAX, sum = 0;
    double scaled_sum = 0; /* equal weights all round one way, which a float's error could turn */
    for (size_t slot = live.first; slot < live.end; slot++) {
        tw_scales scales;
        memcpy(&scales, span->data + slot * sizeof scales, sizeof scales);
        exponents[slot] = (float)scales.value_exponent / TW_EXPONENT_STEPS;
        weights[slot] = exponents[slot] + score(span, span->queries + row * span->head->query_size,
                                                slot, tw_bf16_to_f32(scales.key));
        top = fmaxf(top, ceilf(weights[slot]));
    }
    for (size_t slot = live.first; slot < live.end; slot++) {
        weights[slot] = exp2f(weights[slot] - top);
        scaled_sum += weights[slot];
        sum += weights[slot] * exp2f(-exponents[slot]);
    }
    const float scale = pairs ? tw_pair_scale((float)scaled_sum) : 1;
    for (size_t slot = live.first; pairs && slot < live.end; slot++)
        weights[slot] = rintf(weights[slot] * scale);
    *unscale = 1 / scale;
    return (tw_softness){top, sum};
}

static void attend(const tw_span *span) {
    const tw_head *head = span->head;
    for (size_t row = 0; row < span->rows; row++) {
        float weights[TW_SPAN], unscale, *total = span->total.values + row * head->columns;
        const tw_shares shares = join(&span->total.softness[row],
                                      soften(span, row, weights, &unscale), total, head->columns);
        for (size_t i = 0; i < head->columns; i++) {
            double sum = 0;
            for (size_t slot = span->live[row].first; slot < span->live[row].end; slot++)
                sum += (double)weights[slot] * tw_cached(head->type, span->data + head->values,
                                                         tw_value_index(head, slot, i));
            total[i] = total[i] * shares.before + (float)sum * unscale * shares.next;
        }
    }
}

static void rms_norm(const float *input, const float *gain, size_t count, float epsilon,
                     float *output) {
    const float scale = 1 / sqrtf(dot(input, input, count) / (float)count + epsilon);
    for (size_t i = 0; i < count; i++) output[i] = input[i] * scale * gain[i];
}

static float sum_row(const float *input, size_t count) {
    double total = 0;
    for (size_t i = 0; i < count; i++) total += input[i];
    return (float)total;
}

static void round_to_grid(const tw_grid *grid, const float *input, size_t count, float *output) {
    for (size_t i = 0; i < count; i++) output[i] = tw_grid_round(grid, input[i]);
}

static void rotate(const tw_rotation *rotation, const float *const *inputs, float *output) {
    for (size_t head = 0; head < rotation->heads; head++)
        for (size_t half = 0; half < 2; half++)
            for (size_t i = 0; i < rotation->half; i++) {
                float products[2];
                for (size_t side = 0; side < 2; side++) {
                    const tw_turn_term *term = &rotation->terms[half][side];
                    const float *const *pair = inputs + 4 * half + 2 * side;
                    products[side] =
                        pair[0][term->x_offset + head * term->x_stride + i * term->x_step] *
                        (pair[1][term->table_offset + i] * term->sign);
                }
                *output++ = products[0] + products[1];
            }
}

static void convolve(const tw_convolution_step *step) {
    for (size_t channel = 0; channel < step->channels; channel++) {
        float sum = 0;
        for (size_t tap = 0, at = channel; tap < step->taps; tap++, at += step->stride) {
            const float value = tap + 1 < step->taps ? step->before[at] : step->input[channel];
            sum += value * step->weights[at];
            if (tap > 0) step->after[at - step->stride] = value;
        }
        step->output[channel] = sum;
    }
}

static void delta_rule(const tw_delta_step *step) {
    for (size_t column = 0; column < step->columns; column++) {
        float recalled = 0, answer = 0;
        for (size_t k = 0, at = column; k < step->key_size; k++, at += step->columns) {
            step->after[at] = step->before[at] * step->decay;
            recalled += step->after[at] * step->key[k];
        }
        const float correction = (step->value[column] - recalled) * step->beta;
        for (size_t k = 0, at = column; k < step->key_size; k++, at += step->columns) {
            step->after[at] += step->key[k] * correction;
            answer += step->after[at] * step->query[k];
        }
        step->output[column] = answer;
    }
}

#define MAP(name, expression)                                                                      \
    static void name(const tw_runs *runs, const float *a, const float *b, float *output) {         \
        for (ptrdiff_t run = 0; run < runs->count; run++)                                          \
            for (ptrdiff_t i = 0; i < runs->length; i++) {                                         \
                const float x = a[run * runs->strides[0] + i * runs->steps[0]];                    \
                output[run * runs->output_stride + i] = (expression);                              \
            }                                                                                      \
        (void)b;                                                                                   \
    }
#define UNARY(name, function) MAP(name, tw_unary_apply(function, x))
#define Y b[run * runs->strides[1] + i * runs->steps[1]]
#define SILU (x * tw_unary_apply(TW_UNARY_SIGMOID, x))
#define BINARY(name, function) MAP(name, tw_binary_apply(function, x, Y))

MAP(map_copy, x)
UNARY(map_negate, TW_UNARY_NEGATE)
UNARY(map_exp, TW_UNARY_EXP)
UNARY(map_tanh, TW_UNARY_TANH)
UNARY(map_sigmoid, TW_UNARY_SIGMOID)
UNARY(map_gelu, TW_UNARY_GELU)
UNARY(map_gelu_tanh, TW_UNARY_GELU_TANH)
MAP(map_silu, SILU)
UNARY(map_sin, TW_UNARY_SIN)
UNARY(map_cos, TW_UNARY_COS)
BINARY(map_add, TW_BINARY_ADD)
BINARY(map_subtract, TW_BINARY_SUBTRACT)
BINARY(map_multiply, TW_BINARY_MULTIPLY)
BINARY(map_divide, TW_BINARY_DIVIDE)
BINARY(map_minimum, TW_BINARY_MINIMUM)
BINARY(map_maximum, TW_BINARY_MAXIMUM)
MAP(map_silu_gate, (SILU * Y))
MAP(map_gelu_gate, tw_unary_apply(TW_UNARY_GELU_TANH, x) * Y)

const tw_kernels tw_scalar_kernels = TW_KERNEL_TABLE(scalar, scalar, scalar, scalar, NULL);
